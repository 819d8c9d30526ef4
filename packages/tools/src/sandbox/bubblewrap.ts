import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { limits } from "@baton/protocol";

/**
 * Every namespace is new, and root keeps no capability with which to undo a mount. `--new-session` is left out: the
 * command has no terminal anyway, and its process group is the quickest way to end it.
 */
const isolation = "--unshare-all --cap-drop ALL --ro-bind / / --dev /dev --proc /proc".split(" ");

/** Not looked up on PATH, which may lead into a workspace that a confined command can write to. */
function findBubblewrap(): string {
  const directories = ["/usr/bin", "/usr/local/bin", "/run/current-system/sw/bin"];
  return directories.map((directory) => join(directory, "bwrap")).find(existsSync) ?? "/usr/bin/bwrap";
}

/** Tries it, since containers and some distributions forbid the namespaces that bubblewrap needs. */
export function probeSandbox(): Promise<boolean> {
  return promisify(execFile)(findBubblewrap(), [...isolation, "true"], { timeout: limits.toolTimeoutMs }).then(
    () => true,
    () => false,
  );
}

export function bubblewrapCommand(mounts: string[], directory: string): string[] {
  return [findBubblewrap(), ...isolation, ...mounts, "--setenv", "TMPDIR", "/tmp", "--chdir", directory, "--"];
}
