import type { FileEntry } from "@baton/protocol";
import { type Visitor, Walker } from "../checkpoint/walker.ts";
import { readWorkspaceFile, workspaceFilePath } from "../checkpoint/workspace-file.ts";
import { Pacer } from "../disk/pacer.ts";
import { fileEntry, parentOf, type ReadonlyTree, stepsTo } from "../tree.ts";
import type { Staging } from "./staging.ts";

const ruleFiles = /(^|\/)(\.gitignore|\.git\/(HEAD|config|index|sharedindex\.\w+|info\/exclude))$/;

/**
 * A file leaves a checkpoint when it is deleted, but also when it becomes ignored: the agent lists `.env` in
 * .gitignore, and the user's `.env` must not go. This finds the second kind, by walking the agent's rules with an empty
 * stand-in for each vanished file.
 */
export async function ignoredNow(
  vanished: readonly FileEntry[],
  trees: { base: ReadonlyTree; theirs: ReadonlyTree },
  staging: Staging,
): Promise<Set<string>> {
  const { base, theirs } = trees;
  const isRuleFile = (path: string): boolean => ruleFiles.test(path) || path === workspaceFilePath;
  const replaced = (path: string): boolean =>
    stepsTo(parentOf(path)).some((step) => (theirs.get(step)?.kind ?? "directory") !== "directory");
  const suspects = vanished.filter(({ path, kind }) => kind !== "directory" && !theirs.has(path) && !replaced(path));
  const ignored = new Set(suspects.map(({ path }) => path));
  if (ignored.size === 0) return ignored;

  await staging.fetch([
    ...[...theirs.values()].filter(({ path, kind }) => kind === "file" && isRuleFile(path)),
    ...suspects.map(({ path }) => fileEntry(path, 0o600, 0, [])),
  ]);
  const root = staging.directory;
  const visitor: Visitor = { pacer: new Pacer(), found: ({ path }) => ignored.delete(path) };
  // Naming the parent as never copied keeps the walk from looking for a repository around it.
  await new Walker(root, [staging.at("..")], base).walk(visitor, (await readWorkspaceFile(root)).carry);
  return ignored;
}
