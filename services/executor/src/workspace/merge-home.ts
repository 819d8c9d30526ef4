import { join } from "node:path";
import { type BringBackReport, bringBack, type PullOptions, pull } from "@baton/workspace";

/** Merges a session's files into the directory that it came from, where it then works. */
export async function mergeHome(options: Omit<PullOptions, "start" | "saveBase">): Promise<BringBackReport> {
  const report = await pull({
    ...options,
    start: async () => ({ tree: options.base, isUntouched: false }),
    // The session's base is set again when it next leaves.
    saveBase: async () => {},
  });
  const skipped = report.branches.filter(({ outcome }) => outcome === "skipped");
  if (skipped.length === 0) return report;
  // The next checkpoint holds the user's repositories in place of the agent's, so no later pull could bring these.
  const keepDir = join(options.home, "displaced");
  const root = join(keepDir, options.sessionId);
  await bringBack({ ...options, root, keepDir, base: new Map() });
  for (const branch of skipped) branch.copyAt = join(root, branch.repository);
  return report;
}
