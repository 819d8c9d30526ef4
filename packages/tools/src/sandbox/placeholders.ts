import { mkdirSync, rmdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { readGitFile } from "@baton/runtime/git-layout";
import { hasEntry } from "../files/paths.ts";

/**
 * What a git directory can hold that gets a command run, each with the content that means the same as its absence.
 * `commondir` can send git elsewhere for its hooks and config. Names with no content are directories.
 */
const emptyForms: Record<string, string | undefined> = {
  hooks: undefined,
  modules: undefined,
  worktrees: undefined,
  config: "",
  "config.worktree": "",
  commondir: "./\n",
};

/** How many running commands need each path. Removing one would also unmount it in their sandboxes. */
const held = new Map<string, { users: number; isPlaceholder: boolean }>();

/** Returns whether the path is a placeholder now. */
function create(path: string, content: string | undefined): boolean {
  try {
    // Git never writes this `commondir`, so one that exists was left by a node that died.
    if (hasEntry(path)) return Boolean(content) && readGitFile(path) === content;
    if (content === undefined) mkdirSync(path);
    else writeFileSync(path, content, { flag: "wx" });
    return true;
  } catch {
    return false;
  }
}

function removeIfUnused(path: string, content: string | undefined): void {
  try {
    if (content === undefined) rmdirSync(path);
    else if (readGitFile(path) === content) rmSync(path);
  } catch {
    // The directory has something in it by now.
  }
}

/** Only what exists can be mounted read-only, so this creates the entries that a git directory lacks, until `release`. */
export function holdPlaceholders(gitDir: string): { paths: string[]; release(): void } {
  const entries = Object.entries(emptyForms).map(([name, content]) => {
    const path = join(gitDir, name);
    const state = held.get(path) ?? { users: 0, isPlaceholder: false };
    state.users++;
    state.isPlaceholder = create(path, content) || state.isPlaceholder;
    held.set(path, state);
    return { path, content, state };
  });
  return {
    paths: entries.map(({ path }) => path),
    release(): void {
      for (const { path, content, state } of entries) {
        if (--state.users > 0) continue;
        held.delete(path);
        if (state.isPlaceholder) removeIfUnused(path, content);
      }
    },
  };
}
