import { posix } from "node:path";
import type { BlobStore, FileEntry } from "@baton/protocol";
import { downloadText, downloadWhole } from "../content/download.ts";
import { childOf, parentOf, type ReadonlyTree } from "../tree.ts";
import { parseGitFile } from "./repository.ts";

/** A repository inside a tree. It is only ever read as data: git is never run on its config or hooks. */
export interface StoredRepository {
  /** Tree paths, as in a repository on disk. */
  worktree: string;
  gitDir: string;
  commonDir: string;
}

export async function findRepositories(tree: ReadonlyTree, blobs: BlobStore): Promise<Map<string, StoredRepository>> {
  const repositories = new Map<string, StoredRepository>();
  for (const path of [...tree.keys()].filter((key) => key === ".git" || key.endsWith("/.git")).sort()) {
    const worktree = parentOf(path);
    const gitDir = posix.join(worktree, parseGitFile(await downloadText(tree.get(path), blobs)) ?? ".git");
    const commonDir = posix.join(gitDir, (await downloadText(tree.get(`${gitDir}/commondir`), blobs)).trim());
    if (tree.has(`${gitDir}/HEAD`)) repositories.set(worktree, { worktree, gitDir, commonDir });
  }
  return repositories;
}

/** The files of a directory whose paths from there match, given those paths. */
export function filesIn(tree: ReadonlyTree, directory: string, pattern: RegExp): FileEntry[] {
  const prefix = childOf(directory, "");
  const files: FileEntry[] = [];
  for (const entry of tree.values()) {
    if (entry.kind !== "file" || !entry.path.startsWith(prefix)) continue;
    const path = entry.path.slice(prefix.length);
    if (pattern.test(path)) files.push({ ...entry, path });
  }
  return files;
}

/** Loose objects and packs. `objects/info` is left out: it can name other directories to read from. */
export const objectFiles = /^objects\/([0-9a-f]{2}\/[0-9a-f]+|pack\/[\w-]+\.(pack|idx|promisor))$/;
export const indexFiles = /^(index|sharedindex\.\w+)$/;

export interface Tips {
  /** The branch checked out. Absent if HEAD is detached. */
  branch: string | undefined;
  /** Absent before the first commit. */
  head: string | undefined;
  branches: Map<string, string>;
}

export async function readTips(tree: ReadonlyTree, repository: StoredRepository, blobs: BlobStore): Promise<Tips> {
  const commitIn = (text: string): string | undefined => /^[0-9a-f]{40,64}$/m.exec(text)?.[0];
  const branches = new Map<string, string>();
  const files = filesIn(tree, repository.commonDir, /^(packed-refs$|refs\/heads\/)/);
  // Packed refs sort first, and loose ones override them.
  files.sort((a, b) => (a.path < b.path ? -1 : 1));
  for await (const [{ path }, bytes] of downloadWhole(files, blobs)) {
    const text = new TextDecoder().decode(bytes);
    const lines = path === "packed-refs" ? text : `${commitIn(text)} ${path}`;
    for (const [, commit, name] of lines.matchAll(/^([0-9a-f]{40,64}) refs\/heads\/(.+)$/gm)) {
      if (commit && name) branches.set(name, commit);
    }
  }
  const head = await downloadText(tree.get(`${repository.gitDir}/HEAD`), blobs);
  const branch = /^ref: refs\/heads\/(.+)/.exec(head)?.[1];
  return { branch, head: branch === undefined ? commitIn(head) : branches.get(branch), branches };
}
