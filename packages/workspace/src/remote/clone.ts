import { existsSync } from "node:fs";
import { mkdir, readdir, rename, rm, utimes, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { BatonError, messageOf } from "@baton/protocol";
import { removeTree } from "../disk/remove.ts";
import type { Git } from "../git/run.ts";
import { batonIdentity } from "../git/uncommitted.ts";
import type { Remote } from "./remote.ts";

export interface CloneOptions {
  remote: Remote;
  /** A bare copy of the remote, made or updated here. Only one clone may use it at a time. */
  cache: string;
  /** Whatever it holds is replaced. */
  root: string;
  ref: string;
  branch: string;
  /** Patterns for what Baton itself writes into a workspace. */
  excluded: readonly string[];
}

export interface Cloned {
  commit: string;
  /** `ref` if that is a branch, and otherwise the default one. */
  base: string;
  /** Why its submodules are missing. */
  problem?: string;
}

/** The branch that the remote's HEAD names. */
export async function defaultBranchOf(remote: Remote, git: Git): Promise<string | undefined> {
  const listed = await remote.run(git, ["ls-remote", "--symref", "--", remote.url, "HEAD"]);
  return /^ref: refs\/heads\/(\S+)\tHEAD$/m.exec(listed)?.[1];
}

/** It always asks the remote, so a cache gives nothing to someone whose access has ended, and nothing stale. */
async function updateCache({ remote, cache }: CloneOptions): Promise<void> {
  if (existsSync(cache)) {
    const refs = ["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"];
    try {
      await remote.run(remote.online(cache), ["fetch", "--quiet", "--prune", "--", remote.url, ...refs]);
      return await utimes(cache, new Date(), new Date());
    } catch (error) {
      // A crash can leave a lock or half an object behind.
      if (!/\.lock|corrupt|bad object|is empty|not a git repo/.test(messageOf(error))) throw error;
      await rm(cache, { recursive: true, force: true });
    }
  }
  const partial = `${cache}.partial`;
  await rm(partial, { recursive: true, force: true });
  const clone = ["clone", "--quiet", "--bare", "--no-local", "--template=", "--", remote.url, partial];
  await remote.run(remote.online(dirname(cache)), clone);
  await rename(partial, cache);
}

async function resolveRef({ remote, cache, ref }: CloneOptions, defaultBranch = ""): Promise<Cloned> {
  const git = remote.online(cache);
  const branch = ref || defaultBranch;
  const tip = await git.commitOf(`refs/heads/${branch}`);
  if (tip) return { commit: tip, base: branch };
  if (!ref) throw new BatonError("conflict", "it has no default branch, or no commits.");
  const known = await git.commitOf(/^[0-9a-f]{7,64}$/.test(ref) ? ref : `refs/tags/${ref}`);
  if (known) return { commit: known, base: defaultBranch };
  // Such as refs/pull/1/head, or a commit that no branch has.
  await remote.run(git, ["fetch", "--quiet", "--", remote.url, `+${ref}:refs/baton/asked`]).catch((cause) => {
    remote.signal.throwIfAborted();
    throw new BatonError("not_found", `it has no branch, tag or commit ${ref}.`, { cause });
  });
  return { commit: await git.run(["rev-parse", "refs/baton/asked^{commit}"]), base: defaultBranch };
}

async function checkOut({ remote, cache, root, branch, excluded }: CloneOptions, commit: string): Promise<Git> {
  for (const name of await readdir(root)) await removeTree(join(root, name));
  const git = remote.online(root);
  // Through a hard link, a session could change what the next one is given.
  const copy = ["clone", "--quiet", "--no-hardlinks", "--no-checkout", "--template=", "--origin=origin"];
  await remote.run(remote.offline(root), ["-c", "protocol.file.allow=always", ...copy, "--", cache, "."]);
  await mkdir(join(root, ".git/info"), { recursive: true });
  await writeFile(
    join(root, ".git/info/exclude"),
    excluded.map((pattern) => `${pattern}\n`),
  );
  await git.run(["config", "remote.origin.url", remote.url]);
  // The agent must be able to commit, on whichever node it goes on.
  for (const [key, fallback] of Object.entries(batonIdentity))
    await git.run(["config", `user.${key}`, await git.run(["config", `--default=${fallback}`, `user.${key}`])]);
  await remote.run(git, ["checkout", "--quiet", "--no-track", "-B", branch, commit]);
  return git;
}

/** Makes `root` a clone of the remote, on a new branch. No credential is written into it. */
export async function cloneRepository(options: CloneOptions): Promise<Cloned> {
  const { remote, cache, root } = options;
  await mkdir(dirname(cache), { recursive: true, mode: 0o700 });
  const [update, head] = await Promise.allSettled([
    updateCache(options),
    defaultBranchOf(remote, remote.online(dirname(cache))),
  ]);
  if (update.status === "rejected") throw update.reason;
  if (head.status === "rejected") throw head.reason;
  const cloned = await resolveRef(options, head.value);
  const git = await checkOut(options, cloned.commit);
  if (!existsSync(join(root, ".gitmodules"))) return cloned;
  if (remote.isIsolated) return { ...cloned, problem: "this node fetches none for other users." };
  const submodules = ["submodule", "--quiet", "update", "--init", "--recursive", "--checkout"];
  return { ...cloned, problem: await remote.run(git, submodules).then(() => undefined, messageOf) };
}
