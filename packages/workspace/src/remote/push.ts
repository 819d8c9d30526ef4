import { existsSync } from "node:fs";
import { mkdtemp, readdir, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { BatonError } from "@baton/protocol";
import { commonDirOf } from "@baton/runtime/git-layout";
import { lstat, realPath } from "../disk/disk.ts";
import { Git } from "../git/run.ts";
import { asBaton, batonIdentity, trailerOf } from "../git/uncommitted.ts";
import { defaultBranchOf } from "./clone.ts";
import { type FilesToPush, filesToPush } from "./files-to-push.ts";
import type { Remote } from "./remote.ts";

export interface PushOptions {
  remote: Remote;
  root: string;
  branch: string;
  /** The commit that the work began from. */
  start: string;
  /** What the last push returned, if that is known. */
  previous?: string;
  sessionId: string;
  /** Of the commit that holds whatever the agent left uncommitted. */
  subject: string;
}

export interface Pushed extends Pick<FilesToPush, "leftOut"> {
  /** The commit with the workspace's files. Undefined if they are unchanged, and nothing was pushed. */
  commit: string | undefined;
}

/** A temporary repository with Baton's own config, which borrows the workspace's objects. */
interface Staging extends PushOptions {
  /** Has the workspace as its working tree. */
  offline: Git;
  online: Git;
}

/** A link or a list of other object stores could make a push carry off another repository on this machine. */
async function requireSelfContained(gitDir: string): Promise<void> {
  if (!lstat(gitDir)?.isDirectory()) throw new BatonError("conflict", "the workspace has no .git directory any more.");
  const entries = await readdir(gitDir, { recursive: true, withFileTypes: true });
  const hasLink = entries.some(
    (entry) => (entry.isSymbolicLink() || entry.isFIFO()) && entry.parentPath !== join(gitDir, "hooks"),
  );
  // While a sandboxed command runs, there is a `commondir` that points to its own directory.
  const isShared = commonDirOf(realPath(gitDir)) !== realPath(gitDir);
  if (hasLink || isShared || existsSync(join(gitDir, "objects/info/alternates")))
    throw new BatonError("conflict", "the workspace's .git has links or alternates, which Baton doesn't follow.");
}

function commit({ offline }: Staging, tree: string, parents: readonly string[], message: string): Promise<string> {
  return offline.run([...asBaton, "commit-tree", tree, ...parents.flatMap((parent) => ["-p", parent])], {
    input: `${message}\n`,
  });
}

async function fetchBranch({ remote, online, branch }: Staging): Promise<string | undefined> {
  const ref = `refs/heads/${branch}`;
  if (!(await remote.run(online, ["ls-remote", "--", remote.url, ref]))) return undefined;
  await remote.run(online, ["fetch", "--quiet", "--no-tags", "--", remote.url, `${ref}:refs/remotes/pushed`]);
  return online.commitOf("refs/remotes/pushed");
}

/** The newest commit on the branch that was made from this workspace. A holder may have died before it logged its push. */
async function lastPushed(
  { offline, previous, sessionId }: Staging,
  tip: string,
  head: string,
): Promise<string | undefined> {
  const known = previous && (await offline.contains(tip, previous)) ? previous : undefined;
  const ours = ["--fixed-strings", `--committer=<${batonIdentity.email}>`, `--grep=${trailerOf(sessionId)}`];
  return (await offline.run(["rev-list", "-1", "--topo-order", ...ours, tip, "--not", known ?? head, "--"])) || known;
}

/** A commit with the workspace's files that descends from both the agent's commits and the last push. */
async function commitWork(staging: Staging, head: string, tree: string, tip: string | undefined): Promise<string> {
  const { offline, subject, sessionId } = staging;
  const last = tip && (await lastPushed(staging, tip, head));
  const parents = last ? await offline.lines(["merge-base", "--independent", last, head]) : [head];
  const [only = head] = parents;
  if (parents.length === 1 && tree === (await offline.run(["rev-parse", `${only}^{tree}`]))) return only;
  return commit(staging, tree, parents, `${subject}\n\n${trailerOf(sessionId)}`);
}

/** What the branch should become, so that it keeps whatever others have pushed to it. */
async function joinWith(staging: Staging, work: string, tip: string | undefined): Promise<string> {
  const { offline, branch } = staging;
  if (!tip || (await offline.contains(work, tip))) return work;
  if (await offline.contains(tip, work)) return tip;
  const tree = await offline.ask(["merge-tree", "--write-tree", tip, work]);
  if (tree) return commit(staging, tree, [tip, work], `Merge the session's work into ${branch}`);
  const advice =
    "Baton never forces a push. Fork the session for a new branch, or merge by hand after `baton files pull ID --branch NAME`.";
  throw new BatonError("conflict", `${branch} has commits of others that conflict with the work. ${advice}`);
}

/** A clean filter has turned large files into pointers, and with hooks off nothing else uploads them. */
async function pushLargeFiles({ remote, offline, online }: Staging, work: string): Promise<void> {
  const usesLfs = await offline.ask(["grep", "--quiet", "filter=lfs", work, "--", "*.gitattributes"]);
  if (usesLfs !== undefined && (await offline.ask(["config", "filter.lfs.clean"])))
    await remote.run(online, ["lfs", "push", "origin", work]);
}

async function push(staging: Staging, head: string, tree: string): Promise<string | undefined> {
  const { remote, offline, online, branch, start } = staging;
  // A fetch and a push leave out what these reach.
  await offline.run(["update-ref", "refs/remotes/origin/start", start]);
  await offline.run(["config", "remote.origin.url", remote.url]);
  if ((await defaultBranchOf(remote, online)) === branch)
    throw new BatonError("conflict", `${branch} has become the default branch, and Baton never pushes to that.`);
  const tip = await fetchBranch(staging);
  if (!tip && tree === (await offline.run(["rev-parse", `${start}^{tree}`]))) return undefined;
  const work = await commitWork(staging, head, tree, tip);
  const next = await joinWith(staging, work, tip);
  if (next === tip) return work;
  await pushLargeFiles(staging, work);
  await requireSelfContained(join(staging.root, ".git"));
  await remote.run(online, [
    "push",
    "--quiet",
    "--no-follow-tags",
    "--recurse-submodules=no",
    "--",
    remote.url,
    `${next}:refs/heads/${branch}`,
  ]);
  return work;
}

/**
 * Pushes the agent's commits, with what it left uncommitted as a last one, and never forces. The workspace is only read,
 * and its config and hooks are not used.
 */
export async function pushWork(options: PushOptions): Promise<Pushed> {
  const { remote, start } = options;
  const root = realPath(options.root);
  const gitDir = join(root, ".git");
  await requireSelfContained(gitDir);
  const head = await new Git(root, gitDir).ask(["rev-parse", "--verify", "HEAD^{commit}"], { signal: remote.signal });
  if (!head) throw new BatonError("conflict", "the workspace's HEAD names no commit.");
  const directory = await mkdtemp(join(tmpdir(), "baton-push-"));
  try {
    const format = `--object-format=${start.length === 64 ? "sha256" : "sha1"}`;
    await remote.run(remote.offline(directory), ["init", "--quiet", "--bare", "--template=", format]);
    const env = { GIT_DIR: directory, GIT_ALTERNATE_OBJECT_DIRECTORIES: JSON.stringify(join(gitDir, "objects")) };
    const offline = remote.offline(root, { ...env, GIT_WORK_TREE: root });
    const repository = { worktree: root, gitDir, commonDir: gitDir };
    const { tree, leftOut } = await filesToPush({ remote, root, staging: directory }, repository, start);
    return { leftOut, commit: await push({ ...options, offline, online: remote.online(directory, env) }, head, tree) };
  } finally {
    await rm(directory, { recursive: true, force: true });
  }
}
