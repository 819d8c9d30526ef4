import { execFile } from "node:child_process";
import { rm, symlink, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";
import which from "which";
import { downloadChecked, downloadTimeoutMs } from "../download.ts";

const run = promisify(execFile);

const version = "24.16.0";

export function isAtLeast(have: string, wanted: string): boolean {
  return have.localeCompare(wanted, "en", { numeric: true }) >= 0;
}

/** Puts a Node in an empty directory, as `bin/node`. The npm registry has none from Node's makers. */
export async function fetchNode(directory: string): Promise<void> {
  const mirror = process.env.BATON_NODE_MIRROR;
  // A machine that has micromamba may reach its channel and nothing else.
  if (!mirror && (await which("micromamba", { nothrow: true }))) {
    const create = ["create", "--yes", "--quiet", "--prefix", join(directory, "env"), "--override-channels"];
    await run("micromamba", [...create, "--channel", "conda-forge", `nodejs=${version}`], {
      timeout: downloadTimeoutMs,
    });
    await symlink("env/bin", join(directory, "bin"));
  } else {
    const name = `node-v${version}-${process.platform}-${process.arch}`;
    const archive = await downloadChecked(
      `${mirror || "https://nodejs.org/dist"}/v${version}`,
      `${name}.tar.gz`,
      "SHASUMS256.txt",
    );
    await writeFile(join(directory, "node.tar.gz"), archive);
    await run("tar", ["-xzf", "node.tar.gz", "--strip-components=1", `${name}/bin/node`], { cwd: directory });
    await rm(join(directory, "node.tar.gz"));
  }
  await run(join(directory, "bin/node"), ["--version"]);
}
