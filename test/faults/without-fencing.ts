import { execFileSync } from "node:child_process";
import { cpSync, mkdirSync, readdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { projectRoot } from "../support/baton.ts";
import { sourceWithout } from "./safeguards.ts";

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
  for (const [path, source] of sourceWithout("epoch", copy)) writeFileSync(path, source);
  execFileSync(process.execPath, ["scripts/bundle.js"], { cwd: copy, stdio: "inherit" });
}
