import { mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { replaceFileSync } from "@baton/config/replace-file";

const fileOf = (home: string): string => join(home, "token");

/** The token of the cluster that this home started or logged in to. */
export function readLogin(home: string): string | undefined {
  try {
    return readFileSync(fileOf(home), "utf8").trim();
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "ENOENT") return undefined;
    throw error;
  }
}

export function saveLogin(home: string, token: string): void {
  mkdirSync(home, { recursive: true, mode: 0o700 });
  replaceFileSync(fileOf(home), `${token}\n`);
}
