import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { limits } from "@baton/protocol";

/**
 * Every namespace is new but the network's, which the caller chooses, and root keeps no capability with which to undo a
 * mount. `--new-session` is left out: the command has no terminal anyway, and its process group is the quickest way to
 * end it.
 */
const isolation = "--unshare-all --share-net --cap-drop ALL".split(" ");

/** Not looked up on PATH, which may lead into a workspace that a confined command can write to. */
export function systemProgram(name: "bwrap" | "nsenter"): string {
  const directories = ["/usr/bin", "/usr/local/bin", "/run/current-system/sw/bin"];
  return directories.map((directory) => join(directory, name)).find(existsSync) ?? `/usr/bin/${name}`;
}

/** Tries it, since containers and some distributions forbid the namespaces that bubblewrap needs. */
export async function probeSandbox(): Promise<boolean> {
  const args = [...isolation, ..."--unshare-net --ro-bind / / --dev /dev --proc /proc true".split(" ")];
  return promisify(execFile)(systemProgram("bwrap"), args, { timeout: limits.toolTimeoutMs }).then(
    () => existsSync(systemProgram("nsenter")),
    () => false,
  );
}

export function bubblewrapCommand(mounts: string[], directory: string): string[] {
  return [systemProgram("bwrap"), ...isolation, ...mounts, "--chdir", directory, "--"];
}
