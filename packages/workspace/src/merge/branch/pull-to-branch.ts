import { tmpdir } from "node:os";
import { BatonError, type BlobStore } from "@baton/protocol";
import { downloadText } from "../../content/download.ts";
import { Staging } from "../../content/staging.ts";
import { pathInside, realPath } from "../../disk/disk.ts";
import { Pacer } from "../../disk/pacer.ts";
import { prefixFile } from "../../git/origins.ts";
import { type Repository, repositoryAround } from "../../git/repository.ts";
import { Git } from "../../git/run.ts";
import { asBaton, submodulesIn, trailerOf } from "../../git/uncommitted.ts";
import { checkEntry, differingPaths, isGitInternal, isWithin, type OnProgress, type ReadonlyTree } from "../../tree.ts";
import { headRefOf } from "../git/checkout.ts";
import { Graft } from "../git/graft.ts";
import { IncomingObjects } from "../git/incoming-objects.ts";
import { bringLargeFiles } from "../git/large-files.ts";
import { RefNames } from "../git/ref-names.ts";
import { findRepositories, readOrigins, readTips, type StoredRepository } from "../git/stored.ts";
import { treeOfFiles } from "./tree-of-files.ts";

interface Options {
  /** A directory in the user's repository. */
  root: string;
  branch: string;
  /** The session's first checkpoint, and its last. */
  start: ReadonlyTree;
  theirs: ReadonlyTree;
  blobs: BlobStore;
  sessionId: string;
  /** The subject of the commit of what the agent left uncommitted. */
  subject: string;
  dryRun?: boolean | undefined;
  onProgress?: OnProgress | undefined;
}

export interface BranchPull {
  branch: string;
  commit: string;
  outcome: "created" | "updated" | "unchanged";
  /** How many of the branch's commits the user's HEAD lacks. */
  ahead: number;
  /** The last commit holds what the agent left uncommitted. */
  hasUncommitted: boolean;
  /** Submodules with changes of their own, of which a branch can hold only the commit's name. */
  changedSubmodules: string[];
}

/** The agent's last commit, as it is named in the user's repository, and where the session's files belong there. */
interface Head {
  commit: string | undefined;
  prefix: string;
}

async function checkBranch(git: Git, branch: string): Promise<void> {
  // `--branch` also expands names such as @{-1}.
  if (branch.startsWith("-") || (await git.ask(["check-ref-format", "--branch", branch])) !== branch) {
    throw new BatonError("invalid", `"${branch}" is not a name that git takes for a branch.`);
  }
  const isCurrent = (await git.currentBranch()) === branch;
  if (isCurrent || (await git.run(["for-each-ref", "--format=%(worktreepath)", `refs/heads/${branch}`])).trim()) {
    throw new BatonError("conflict", `${branch} is checked out. Name another branch, or pull without --branch.`);
  }
}

async function fetchHead(objects: IncomingObjects, stored: StoredRepository, options: Options): Promise<Head> {
  const { theirs, blobs, root } = options;
  const { git } = objects;
  const tips = await readTips(theirs, stored, blobs);
  const refuse = (cause: string): BatonError => new BatonError("conflict", `${cause} Pull without --branch instead.`);
  if (theirs.has(`${stored.commonDir}/reftable/tables.list`)) throw refuse("The session's refs are in a reftable.");
  if (!(await objects.fetch(tips.head ? [tips.head] : []))) {
    throw refuse(`The session has only a part of its history, and ${root} lacks the rest.`);
  }
  const prefix = await downloadText(theirs.get(`${stored.gitDir}/${prefixFile}`), blobs);
  const origins = await readOrigins(theirs, stored, blobs, prefix);
  if (origins && (await git.commitOf(origins.get("HEAD")?.whole ?? ""))) {
    return { commit: await new Graft(objects, prefix, origins).head(tips.head, headRefOf(tips)), prefix };
  }
  const count = (...range: string[]): Promise<string> => git.run(["rev-list", "--count", ...range, "--"]);
  if (
    tips.head &&
    (await git.commitOf("HEAD")) &&
    (await count(tips.head)) === (await count(tips.head, "--not", "--all"))
  ) {
    throw new BatonError(
      "conflict",
      `The session's commits share no history with ${root}. Name a clone of their repository.`,
    );
  }
  return { commit: tips.head, prefix: "" };
}

async function commitTree(git: Git, tree: string, parent: string | undefined, options: Options): Promise<string> {
  const hasIdentity = (await git.ask(["-c", "user.useConfigOnly=true", "var", "GIT_COMMITTER_IDENT"])) !== undefined;
  const identity = hasIdentity ? [] : asBaton;
  const input = `${options.subject}\n\n${trailerOf(options.sessionId)}\n`;
  return git.run([...identity, "commit-tree", tree, ...(parent ? ["-p", parent] : [])], { input });
}

/** If the commit is an earlier pull's commit of uncommitted changes, its tree and its parent. */
async function readEarlierPull(git: Git, commit: string, sessionId: string): Promise<string[] | undefined> {
  const [objects = "", ...message] = await git.lines(["log", "-1", "--format=%T %P%n%B", commit, "--"]);
  return message.includes(trailerOf(sessionId)) ? objects.trim().split(" ") : undefined;
}

async function findChangedSubmodules(git: Git, tree: string, { start, theirs }: Options): Promise<string[]> {
  const changed = differingPaths(start, theirs).filter((path) => !isGitInternal(path));
  const submodules = await submodulesIn(git, tree);
  return submodules.filter((directory) => changed.some((path) => path !== directory && isWithin(directory, path)));
}

async function pull(local: Repository, options: Options, staging: Staging): Promise<BranchPull> {
  const { root, branch, theirs, blobs, sessionId, dryRun = false } = options;
  const own = new Git(local.worktree, local.gitDir);
  await checkBranch(own, branch);
  const stored = (await findRepositories(theirs, blobs)).get("");
  const objects = await IncomingObjects.open(
    own,
    stored ?? { commonDir: ".git" },
    { base: options.start, theirs },
    staging,
  );
  const { git } = objects;
  const userHead = await git.commitOf("HEAD");
  const { commit: head, prefix } = stored
    ? await fetchHead(objects, stored, options)
    : { commit: userHead, prefix: pathInside(local.worktree, realPath(root)) ?? "" };

  const under = head && (await git.ask(["rev-parse", "--quiet", "--verify", `${head}:${prefix}`]));
  const files = { ...options, git, objectsDir: objects.directory, prefix, stored, under };
  const filesTree = await treeOfFiles(files, staging.part("work"));
  const tree = prefix ? await new Graft(objects, prefix, new Map()).tree(filesTree, head) : filesTree;
  const hasUncommitted = !head || tree !== (await git.run(["rev-parse", `${head}^{tree}`]));

  const ref = `refs/heads/${branch}`;
  const before = await git.commitOf(ref);
  const [earlierTree, earlierParent] = (before && (await readEarlierPull(git, before, sessionId))) || [];
  const isRepeated = earlierTree === tree && earlierParent === head;
  const commit = (isRepeated ? before : hasUncommitted ? await commitTree(git, tree, head, options) : head) as string;
  // An earlier pull's last commit gives way, unless that would drop commits below it.
  const isReplaceable = earlierTree && (!earlierParent || (await git.contains(commit, earlierParent)));
  const replaced = isReplaceable ? before : undefined;
  const take = async (dryRun: boolean): Promise<void> => {
    const names = new RefNames(git, dryRun);
    await names.load();
    if (await names.take(ref, commit, replaced)) return;
    const cause = before ? `${branch} has commits that the session lacks` : `Another branch is in the way of ${branch}`;
    throw new BatonError("conflict", `${cause}. Name another branch.`);
  };
  await take(true);
  if (!dryRun) {
    await objects.keep([commit]);
    if (stored) await bringLargeFiles(stored, local, { base: new Map(), theirs, blobs }, false);
    await take(false);
  }
  return {
    branch,
    commit,
    outcome: before ? (before === commit ? "unchanged" : "updated") : "created",
    ahead: Number(await git.run(["rev-list", "--count", commit, ...(userHead ? [`^${userHead}`] : []), "--"])),
    hasUncommitted,
    changedSubmodules: await findChangedSubmodules(git, filesTree, options),
  };
}

/** Puts a session's work on a branch of the user's repository, and touches neither its working tree nor its index. */
export async function pullToBranch(options: Options): Promise<BranchPull> {
  const { root, theirs, blobs } = options;
  const local = repositoryAround(realPath(root));
  if (!local) throw new BatonError("invalid", `${root} is not in a git repository. Name a directory that is.`);
  await new Pacer().each(theirs, ([path, entry]) => checkEntry(theirs, path, entry));
  return Staging.with(tmpdir(), blobs, (staging) => pull(local, options, staging));
}
