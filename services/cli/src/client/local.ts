import { readFileSync } from "node:fs";
import { join } from "node:path";
import { BatonError } from "@baton/protocol";

export function unlessMissing<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "ENOENT") return undefined;
    throw error;
  }
}

/** The name of the node that this home runs, if any. */
export function ownNode(home: string): string | undefined {
  const file = join(home, "node.json");
  try {
    return unlessMissing(() => JSON.parse(readFileSync(file, "utf8")).name);
  } catch (cause) {
    throw new BatonError("conflict", `${file} can't be read. Remove it, and join with a new invite.`, { cause });
  }
}
