import { basename, join } from "node:path";
import { hasEntry, isWithin, resolvePath } from "../files/paths.ts";
import type { SessionPaths } from "../files/session-paths.ts";
import { bubblewrapCommand } from "./bubblewrap.ts";
import { Mounts } from "./mounts.ts";
import { holdPlaceholders } from "./placeholders.ts";
import { Repairs, trace } from "./repairs.ts";
import { configuredWorkTree, type Survey, surveyWorkspace } from "./survey.ts";

/** Replaced by empty ones. Services keep their Unix sockets here, and a read-only mount doesn't stop a connection. */
const scratchDirectories = ["/tmp", "/var/tmp", "/run"];

/** Each takes seven mounts, and bubblewrap's time grows with the square of their number. Further ones are read-only. */
const maxWritableRepositories = 32;

/** The sandbox of one process and all that it starts. */
export interface Confinement {
  /** The command line that confines whatever follows it. */
  prefix: string[];
  /** Call it once, when the last process has ended. Returns what it had to put right. Never rejects. */
  close(): Promise<string[]>;
}

export interface ExtraPaths {
  readable: readonly string[];
  writable: readonly string[];
}

/** Confines the commands of one turn. */
export class Sandbox {
  readonly #paths: SessionPaths;
  #survey: Survey | undefined;

  constructor(paths: SessionPaths) {
    this.#paths = paths;
  }

  async open(extra: ExtraPaths = { readable: [], writable: [] }): Promise<Confinement> {
    const paths = this.#paths;
    // Once a turn, so that a repository which the turn's commands make stays theirs to change or remove.
    this.#survey ??= await surveyWorkspace(paths);
    const survey = this.#survey;
    const mounts = this.#baseMounts(survey, extra);
    const { guarded, release } = guardGitDirectories(survey, mounts);
    try {
      const entries = survey.repositories.map(({ workTree }) => join(workTree, ".git"));
      const traces = [...new Set([...entries, ...guarded, ...survey.hookPaths])].map(trace);
      for (const { resolved, links } of traces) {
        if (!survey.gitDirectories.has(resolved)) mounts.protect(resolved);
        for (const path of [resolved, ...links.keys()]) mounts.pinDirectoriesAbove(path);
      }
      const close = async (): Promise<string[]> => {
        const repairs = new Repairs(paths, mounts);
        for (const each of traces) await repairs.attempt(each.path, () => repairs.restore(each));
        release();
        await repairs.attempt(paths.root, () => repairs.disarmNewRepositories(paths.root, survey));
        return repairs.notes;
      };
      return { prefix: bubblewrapCommand(mounts.toArguments(), paths.root), close };
    } catch (error) {
      release();
      throw error;
    }
  }

  #baseMounts({ outer }: Survey, { readable, writable }: ExtraPaths): Mounts {
    const { root, node, hiddenSecrets } = this.#paths;
    const mounts = new Mounts();
    for (const path of [...scratchDirectories, ...node.secrets]) mounts.set(path, "hide");
    if (outer) {
      // Git would take files that it can't see for deleted.
      if (!scratchDirectories.includes(outer.workTree) && outer.workTree !== "/") mounts.set(outer.workTree, "read");
      mounts.set(outer.commonDirectory, "write");
    }
    // A mount over the workspace, or over a directory that holds a secret, would undo the sandbox's own.
    const isSafe = (path: string): boolean => !isWithin(path, root) && this.#paths.secretsUnder(path).length === 0;
    const resolve = (wanted: readonly string[]): string[] =>
      wanted.map((path) => resolvePath("/", path)).filter(isSafe);
    for (const path of resolve(readable)) mounts.set(path, "read");
    for (const path of resolve(writable)) mounts.set(path, "write");
    mounts.set(root, hiddenSecrets.some((secret) => isWithin(secret, root)) ? "hide" : "write");
    return mounts;
  }
}

/** Lets git work in the repositories that are checked out. Returns the paths in them that must stay as they are. */
function guardGitDirectories(survey: Survey, mounts: Mounts): { guarded: string[]; release(): void } {
  // With a placeholder for `commondir` in it, git ignores `core.worktree`, and would work on the wrong files.
  const usable = survey.repositories.filter(
    ({ workTree, gitDirectory }) =>
      mounts.accessTo(gitDirectory) === "write" &&
      (basename(gitDirectory) !== ".git" || (configuredWorkTree(gitDirectory) ?? workTree) === workTree),
  );
  const used = usable.slice(0, maxWritableRepositories).flatMap((each) => [each.commonDirectory, each.gitDirectory]);
  const writable = new Set(used.filter((directory) => mounts.accessTo(directory) === "write"));
  for (const directory of survey.gitDirectories) mounts.protect(directory);
  const held = [...writable].map((directory) => {
    const placeholders = holdPlaceholders(directory);
    if (placeholders.paths.every(hasEntry)) mounts.set(directory, "write");
    return placeholders;
  });
  return {
    guarded: [...held.flatMap(({ paths }) => paths), ...[...writable].map((directory) => join(directory, "gitdir"))],
    release(): void {
      for (const { release } of held) release();
    },
  };
}
