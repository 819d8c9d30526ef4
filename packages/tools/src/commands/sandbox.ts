import { execFile } from "node:child_process";
import { existsSync, statSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { limits } from "@baton/protocol";
import { isWithin, resolvePath } from "../files/paths.ts";
import type { SessionPaths } from "../files/session-paths.ts";

/**
 * Every namespace is new, and root keeps no capability with which to undo a mount. `--new-session` is left out: the
 * command has no terminal anyway, and must stay in the process group that gets killed.
 */
const isolation = "--unshare-all --cap-drop ALL --ro-bind / / --dev /dev --proc /proc".split(" ");

/** Replaced by empty ones. Services keep their Unix sockets here, and a read-only mount doesn't stop a connection. */
const scratchDirectories = ["/tmp", "/var/tmp", "/run"];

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

/** The command line that confines whatever follows it. A later mount covers an earlier one. */
export function sandboxPrefix({ root, node, hiddenSecrets }: SessionPaths): string[] {
  const overlaps = (secret: string): boolean =>
    hiddenSecrets.includes(secret) && (isWithin(root, secret) || isWithin(secret, root));
  const inside = node.secrets.filter(overlaps);
  const git = join(root, ".git");
  // A mount point can't be renamed, which would be a way to replace what is mounted below it, or to move a secret.
  const pinned = [git, ...inside.flatMap((secret) => directoriesBetween(root, secret))];
  const readOnly = [join(git, "hooks"), join(git, "config"), join(root, ".baton/workspace.yaml")];
  return [
    findBubblewrap(),
    ...isolation,
    ...scratchDirectories.flatMap(hide),
    ...outermost(node.secrets.filter((secret) => !overlaps(secret))).flatMap(hide),
    ...["--bind", root, root],
    ...pinned.filter(isPlain).flatMap((path) => [statSync(path).isFile() ? "--ro-bind" : "--bind", path, path]),
    ...readOnly.filter(isPlain).flatMap((path) => ["--ro-bind", path, path]),
    ...outermost(inside).flatMap(hide),
    ...["--setenv", "TMPDIR", "/tmp", "--chdir", root, "--"],
  ];
}

function hide(path: string): string[] {
  if (!isPlain(path)) return [];
  return statSync(path).isDirectory() ? ["--tmpfs", path] : ["--ro-bind", "/dev/null", path];
}

/** Mounting a link would expose whatever it points to. */
function isPlain(path: string): boolean {
  return existsSync(path) && resolvePath("/", path) === path;
}

function outermost(paths: string[]): string[] {
  return paths.filter((path) => !paths.some((other) => other !== path && isWithin(other, path)));
}

function directoriesBetween(root: string, path: string): string[] {
  const parent = join(path, "..");
  return parent !== root && isWithin(root, parent) ? [...directoriesBetween(root, parent), parent] : [];
}
