// Installs the npm packages, unless those of this very lock file are in place. Needs nothing but Node.
import { copyFileSync, existsSync, readFileSync } from "node:fs";
import { run } from "./run.js";

const installedLock = "node_modules/.installed-lock.json";

if (!existsSync(installedLock) || !readFileSync(installedLock).equals(readFileSync("package-lock.json"))) {
  const install = existsSync("node_modules/.package-lock.json") ? "install --no-save" : "ci";
  run(`npm ${install} --include=dev --ignore-scripts --no-audit --no-fund`);
  copyFileSync("package-lock.json", installedLock);
}
