import { spawnSync } from "node:child_process";

/** Runs a shell command with its output on stderr, and ends this script if it fails. */
export function run(command, env = process.env) {
  const { status } = spawnSync(command, { shell: true, stdio: ["ignore", 2, 2], env });
  if (status !== 0) process.exit(status ?? 1);
}
