import { execSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { limits } from "@baton/protocol";

/** Prints a checksum of the bulk, where there is one. */
export const sumBulk = "test -d bulk && cat bulk/* | cksum";

/** Makes a workspace large enough to be watched and fetched ahead. Returns what `sumBulk` prints there. */
export function addBulk(dir: string) {
  mkdirSync(join(dir, "bulk"));
  for (let n = 0; n < limits.prefetch.fromFiles + 200; n++)
    writeFileSync(join(dir, "bulk", `${1e6 + n}`), randomBytes(500));
  writeFileSync(join(dir, "bulk", "9"), randomBytes(4 << 20));
  return execSync(sumBulk, { cwd: dir, encoding: "utf8" }).trim();
}
