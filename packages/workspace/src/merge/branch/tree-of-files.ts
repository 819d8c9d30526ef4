import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import type { BlobStore } from "@baton/protocol";
import { downloadText } from "../../content/download.ts";
import type { Staging } from "../../content/staging.ts";
import { withFile } from "../../disk/disk.ts";
import { utf8 } from "../../git/objects.ts";
import { Git } from "../../git/run.ts";
import { type Index, stageFiles } from "../../git/uncommitted.ts";
import { childOf, isGitInternal, isWithin, type OnProgress, type ReadonlyTree } from "../../tree.ts";
import { treeOfIndex } from "../git/staged.ts";
import type { StoredRepository } from "../git/stored.ts";

export interface Files {
  theirs: ReadonlyTree;
  blobs: BlobStore;
  onProgress?: OnProgress | undefined;
  /** The user's repository, with its filters, which writes new objects into `objectsDir`. */
  git: Git;
  objectsDir: string;
  /** Where the files belong in the user's repository. */
  prefix: string;
  /** The session's own repository. Without one, its files are laid over the git tree `under`. */
  stored: StoredRepository | undefined;
  under?: string | undefined;
}

/** The user's settings describe their own working tree, and not this one. */
const settings = ["fileMode", "symlinks"]
  .map((name) => `core.${name}=true`)
  .concat(["sparseCheckout", "splitIndex", "untrackedCache", "safecrlf"].map((name) => `core.${name}=false`))
  .flatMap((setting) => ["-c", setting]);

async function writeWorktree({ theirs, stored, onProgress }: Files, worktree: Staging): Promise<void> {
  const entries = [...theirs.values()].filter(
    ({ path }) => !isGitInternal(path) && !(stored && isWithin(stored.commonDir, path)),
  );
  await worktree.fetch(
    entries.filter(({ kind }) => kind === "file"),
    onProgress,
  );
  // Links come last, so that nothing is written through one.
  for (const { kind, path } of entries) if (kind === "directory") mkdirSync(worktree.at(path), { recursive: true });
  for (const { kind, path, target } of entries) if (kind === "symlink") symlinkSync(target, worktree.at(path));
}

/**
 * Passes files through the clean filters that the user has set up, such as Git LFS's or an encrypting one. These run in
 * the user's working tree: among the agent's files, a filter's command could name one of the agent's scripts.
 */
async function applyFilters({ git, theirs, prefix }: Files, index: Index, staging: Staging): Promise<void> {
  const configured = (await git.ask(["config", "--name-only", "--get-regexp", "^filter\\."]))?.split("\n") ?? [];
  if (configured.length === 0) return;
  const modes = new Map(
    Array.from(
      (await index(["ls-files", "--stage", "-z"])).matchAll(/(100\d+) \w+ 0\t([^\0]*)\0/g),
      ([, mode, path]) => [path as string, mode],
    ),
  );
  const attributes = await index(["check-attr", "-z", "--stdin", "filter"], [...modes.keys()].join("\0"));
  const entries: string[] = [];
  for (const [, path = "", filter] of attributes.matchAll(/([^\0]*)\0filter\0([^\0]*)\0/g)) {
    const name = utf8(path);
    if (!configured.some((key) => key.startsWith(`filter.${filter}.`)) || theirs.get(name)?.kind !== "file") continue;
    // The agent may have added the attribute, which the user's working tree then lacks.
    writeFileSync(staging.at("attributes"), `* filter=${filter}\n`);
    const hash = ["hash-object", "-w", "--stdin", `--path=${childOf(prefix, name)}`];
    const object = await withFile(staging.at(`files/${name}`), "r", (stdin) =>
      git.run(["-c", `core.attributesFile=${staging.at("attributes")}`, ...hash], { stdin }),
    );
    entries.push(`${modes.get(path)} ${object}\t${path}\0`);
  }
  await index(["update-index", "-z", "--index-info"], entries.join(""));
}

/** The git tree that `git add --all` would give in the session's workspace. */
export async function treeOfFiles(files: Files, staging: Staging): Promise<string> {
  const { theirs, blobs, stored, under } = files;
  const worktree = staging.part("files");
  await writeWorktree(files, worktree);
  const git = await (await new Git(worktree.directory, files.git.gitDir).withoutFilters()).withObjectsIn(
    files.objectsDir,
  );
  const env = { GIT_INDEX_FILE: staging.at("index") };
  const index: Index = (args, input) => git.run([...settings, ...args], { env, input, encoding: "latin1" });

  // The agent's index knows which ignored files are tracked, and which absent ones are outside a sparse checkout.
  if (stored) await treeOfIndex(git, theirs, stored.gitDir, staging);
  else if (under) await index(["read-tree", under]);
  const excludes = await downloadText(stored && theirs.get(`${stored.commonDir}/info/exclude`), blobs);
  writeFileSync(staging.at("exclude"), `${excludes}\n.baton/attachments/\n`);
  await stageFiles(index, { excludeFile: staging.at("exclude"), keepsAbsent: !stored });
  await applyFilters(files, index, staging);
  return index(["write-tree", "--missing-ok"]);
}
