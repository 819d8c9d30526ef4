import { execFileSync } from "node:child_process";
import { cpSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { projectRoot } from "../support/baton.ts";

/** The two comparisons of an append's epoch with its session's. Those of the holder and the head stay. */
export const epochChecks = {
  "services/coordinator/src/store/log.ts": "eq(sessions.epoch, given.epoch),",
  "services/coordinator/src/session/accept.ts": "append.epoch !== session.assignment.epoch || ",
};

/** Copies the project into the empty directory `copy`, takes the epoch check out of its source, and bundles it. */
export function buildWithoutFencing(copy: string) {
  mkdirSync(join(copy, "node_modules"));
  // The links in node_modules/@baton are relative, so their copies lead to the copied packages.
  const own = [
    "package.json",
    "tsconfig.json",
    "bin",
    "scripts",
    "packages",
    "services",
    "test",
    "node_modules/@baton",
  ];
  for (const path of own)
    cpSync(join(projectRoot, path), join(copy, path), { recursive: true, verbatimSymlinks: true });
  for (const name of readdirSync(join(projectRoot, "node_modules"))) {
    if (name !== "@baton") symlinkSync(join(projectRoot, "node_modules", name), join(copy, "node_modules", name));
  }
  for (const [path, check] of Object.entries(epochChecks)) {
    const parts = readFileSync(join(copy, path), "utf8").split(check);
    if (parts.length !== 2) throw new Error(`${path} should hold "${check}" exactly once.`);
    writeFileSync(join(copy, path), parts.join(""));
  }
  execFileSync(process.execPath, ["scripts/bundle.js"], { cwd: copy, stdio: "inherit" });
}
