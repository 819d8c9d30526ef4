import { spawnSync } from "node:child_process";
import { dirname, join } from "node:path";
import which from "which";

const fromCondaForge = join(import.meta.dirname, "../../node_modules/.cache/git/bin");

/** The directory of a git that has the reftable format. Debian 12's is too old, so `npm test` may install another. */
export const gitWithReftable = [dirname(which.sync("git")), fromCondaForge].find((directory) =>
  spawnSync(join(directory, "git"), ["init", "-h"], { encoding: "utf8" }).stdout?.includes("ref-format"),
);

/** Debian has no Gitea, so `npm test` installs conda-forge's where it can. */
export const giteaPath =
  which.sync("gitea", { nothrow: true }) ??
  which.sync(join(import.meta.dirname, "../../node_modules/.cache/gitea/bin/gitea"), { nothrow: true }) ??
  undefined;
