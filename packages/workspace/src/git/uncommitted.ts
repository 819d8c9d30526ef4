// What a push and a pull onto a branch share: the agent's uncommitted changes become a last commit.
import { utf8 } from "./objects.ts";
import type { Git } from "./run.ts";

/** Runs git on a temporary index. Paths are in Latin-1. */
export type Index = (args: string[], input?: string) => Promise<string>;

export const batonIdentity = { name: "Baton", email: "baton@localhost" };
export const asBaton = ["-c", `user.name=${batonIdentity.name}`, "-c", `user.email=${batonIdentity.email}`];

/** Marks a commit as Baton's own, made for this session. */
export const trailerOf = (sessionId: string): string => `Baton-Session: ${sessionId}`;

export const nulTerminated = (paths: readonly string[]): string => paths.map((path) => `${path}\0`).join("");

/**
 * Does what `git add --all` does, which can't be used since it runs git in each submodule, with that one's config.
 * Resolves to the repositories that it left out because they are not submodules: their commits mean nothing elsewhere.
 */
export async function stageFiles(
  index: Index,
  { excludeFile, keepsAbsent }: { excludeFile?: string; keepsAbsent?: boolean },
): Promise<string[]> {
  const update = (paths: string, ...flags: string[]): Promise<string> =>
    index(["update-index", ...flags, "-z", "--stdin"], paths);
  const changed = (filter: string): Promise<string> =>
    index(["diff-files", "-z", "--name-only", "--ignore-submodules=dirty", `--diff-filter=${filter}`]);
  // Deletions go first, since a path may have changed between file, link and directory.
  if (!keepsAbsent) await update(await changed("D"), "--force-remove");
  await update(await changed("d"), "--remove", "--replace");
  const excludes = ["--exclude-standard", ...(excludeFile ? ["-X", excludeFile] : [])];
  const added = (await index(["ls-files", "-z", "--others", ...excludes])).split("\0").filter(Boolean);
  const isRepository = (path: string): boolean => path.endsWith("/");
  await update(nulTerminated(added.filter((path) => !isRepository(path))), "--add", "--replace");
  return added.filter(isRepository).map((path) => utf8(path).slice(0, -1));
}

/** The paths of a tree's submodules. */
export async function submodulesIn(git: Git, tree: string): Promise<string[]> {
  const entries = await git.run(["ls-tree", "-r", "-d", "-z", tree]);
  return Array.from(entries.matchAll(/160000 commit \w+\t([^\0]*)\0/g), ([, path = ""]) => path);
}
