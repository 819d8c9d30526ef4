import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { BatonError, messageOf } from "@baton/protocol";

/** A file of the build. All bundled code lies directly in dist/. */
export function distPath(name: string): string {
  return join(import.meta.dirname, name);
}

/** `data` holds what must be kept, and `run` what is made anew at each start. Only their owner may enter them. */
export function privateDirectory(home: string, name: "data" | "run"): string {
  const path = join(home, name);
  try {
    mkdirSync(path, { recursive: true, mode: 0o700 });
  } catch (cause) {
    const message = `Can't use ${home} as Baton's home (${messageOf(cause)}). Set BATON_HOME to a directory of yours.`;
    throw new BatonError("conflict", message, { cause });
  }
  return path;
}
