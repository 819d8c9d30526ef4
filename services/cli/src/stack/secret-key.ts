import { readFileSync } from "node:fs";
import { join } from "node:path";
import { flushSync, replaceFileSync } from "@baton/config/replace-file";
import type { KeySource } from "@baton/coordinator";
import { BatonError, limits } from "@baton/protocol";
import { plainText } from "@baton/protocol/text";
import { unlessMissing } from "../client/local.ts";

const variable = "BATON_SECRET_KEY";

function parseKeys(name: string, text: string): string[] {
  const keys = text.split(/[\s,]+/).filter(Boolean);
  if (keys.every((key) => key.length >= limits.minSeedChars)) return keys;
  const message = `A key in ${name} must be ${limits.minSeedChars} or more random characters. Make one with \`openssl rand -hex 32\`.`;
  throw new BatonError("invalid", message);
}

/** It lies outside `data`, so that a copy of the database doesn't include it. */
function keyFile(home: string): KeySource {
  const path = join(home, "secret.key");
  return {
    name: path,
    read: () => parseKeys(path, unlessMissing(() => plainText(readFileSync(path))) ?? ""),
    write(keys): void {
      replaceFileSync(path, `${keys.join("\n")}\n`);
      // The database is about to depend on this file, so its name must be on the disk too.
      flushSync(home);
    },
  };
}

/** Never generated for an external database: the home may be a pod's, and the cluster would be locked for good. */
export function keySourceFor(home: string, databaseUrl: string | undefined): KeySource {
  const given = process.env[variable] ?? "";
  // No child process needs it.
  delete process.env[variable];
  if (!databaseUrl) return keyFile(home);
  const keys = parseKeys(variable, given);
  return { name: variable, read: () => keys };
}
