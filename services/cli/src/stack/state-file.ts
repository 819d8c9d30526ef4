import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { replaceFileSync } from "@baton/config/replace-file";
import { BatonError, messageOf } from "@baton/protocol";
import { privateDirectory } from "./paths.ts";

export interface StateFile<T> {
  read(): T | undefined;
  write(value: T): void;
}

/** JSON that a home keeps between runs. `advice` says what to do if it is damaged. */
export function stateFile<T>(home: string, name: string, advice: string): StateFile<T> {
  const file = join(privateDirectory(home, "data"), name);
  return {
    read(): T | undefined {
      try {
        return existsSync(file) ? JSON.parse(readFileSync(file, "utf8")) : undefined;
      } catch (cause) {
        throw new BatonError("conflict", `Can't read ${file}: ${messageOf(cause)}. ${advice}`, { cause });
      }
    },
    write(value): void {
      replaceFileSync(file, `${JSON.stringify(value, null, 2)}\n`);
    },
  };
}
