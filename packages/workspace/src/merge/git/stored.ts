import { posix } from "node:path";
import type { BlobStore, FileEntry } from "@baton/protocol";
import { downloadText, downloadWhole } from "../../content/download.ts";
import { type Origins, originsFile, parseOrigins, prefixFile } from "../../git/origins.ts";
import { parseGitFile } from "../../git/repository.ts";
import { childOf, parentOf, type ReadonlyTree } from "../../tree.ts";

/** A repository inside a tree. It is only ever read as data: git is never run on its config or hooks. */
export interface StoredRepository {
  /** Tree paths, as in a repository on disk. */
  worktree: string;
  gitDir: string;
  commonDir: string;
}

export async function findRepositories(tree: ReadonlyTree, blobs: BlobStore): Promise<Map<string, StoredRepository>> {
  const repositories = new Map<string, StoredRepository>();
  const dotGits: string[] = [];
  for (const path of tree.keys()) if (path === ".git" || path.endsWith("/.git")) dotGits.push(path);
  for (const path of dotGits.sort()) {
    const worktree = parentOf(path);
    const entry = tree.get(path);
    const target = entry?.kind === "symlink" ? entry.target : parseGitFile(await downloadText(entry, blobs));
    const gitDir = posix.join(worktree, target ?? ".git").replace(/\/$/, "");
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

export interface Stash {
  commit: string;
  message: string;
}

/** Where a repository's refs point. */
export interface Tips {
  /** The branch checked out. Absent if HEAD is detached. */
  branch: string | undefined;
  /** Absent before the first commit. */
  head: string | undefined;
  /** Branches, tags and notes, by full name. */
  refs: Map<string, string>;
  /** The oldest first. */
  stashes: Stash[];
}

/** While a rebase or merge with `--autostash` is stopped, the uncommitted work is in a stash that only these name. */
const autostashFiles = ["rebase-merge/autostash", "rebase-apply/autostash", "MERGE_AUTOSTASH"];

export async function readTips(tree: ReadonlyTree, repository: StoredRepository, blobs: BlobStore): Promise<Tips> {
  const objectIn = (text: string): string | undefined => /^[0-9a-f]{40,64}$/m.exec(text)?.[0];
  const refs = new Map<string, string>();
  const files = filesIn(tree, repository.commonDir, /^(packed-refs$|refs\/(heads|tags|notes)\/)/);
  // Packed refs sort first, and loose ones override them.
  files.sort((a, b) => (a.path < b.path ? -1 : 1));
  for await (const [{ path }, bytes] of downloadWhole(files, blobs)) {
    const text = new TextDecoder().decode(bytes);
    const lines = path === "packed-refs" ? text : `${objectIn(text)} ${path}`;
    for (const [, object, name] of lines.matchAll(/^([0-9a-f]{40,64}) (refs\/(?:heads|tags|notes)\/.+)$/gm)) {
      if (object && name) refs.set(name, object);
    }
  }
  const head = await downloadText(tree.get(`${repository.gitDir}/HEAD`), blobs);
  const branch = /^ref: refs\/heads\/(.+)/.exec(head)?.[1];
  const log = await downloadText(tree.get(`${repository.commonDir}/logs/refs/stash`), blobs);
  const stashes = Array.from(log.matchAll(/^\w+ ([0-9a-f]{40,64}) [^\t\n]*\t?(.*)/gm), ([, commit = "", message]) => ({
    commit,
    message: message || "stash",
  }));
  for (const name of autostashFiles) {
    const commit = objectIn(await downloadText(tree.get(`${repository.gitDir}/${name}`), blobs));
    if (commit) stashes.push({ commit, message: "autostash" });
  }
  return { branch, head: branch === undefined ? objectIn(head) : refs.get(`refs/heads/${branch}`), refs, stashes };
}

/** Undefined unless the repository was made from the subdirectory `prefix` of a larger one. */
export async function readOrigins(
  tree: ReadonlyTree,
  { gitDir }: StoredRepository,
  blobs: BlobStore,
  prefix: string,
): Promise<Origins | undefined> {
  if (!prefix || prefix !== (await downloadText(tree.get(`${gitDir}/${prefixFile}`), blobs))) return undefined;
  return parseOrigins(await downloadText(tree.get(`${gitDir}/${originsFile}`), blobs, Number.POSITIVE_INFINITY));
}
