import { execFile } from "node:child_process";
import { promisify } from "node:util";

/**
 * Resolves once all that was written to the disks of these paths would survive a loss of power. That covers what git
 * wrote too, and for thousands of files it is far quicker than flushing each.
 */
export async function flushDisksOf(paths: readonly string[]): Promise<void> {
  // The `sync` of macOS ignores its arguments, and flushes every disk.
  await promisify(execFile)("sync", ["-f", ...paths]);
}
