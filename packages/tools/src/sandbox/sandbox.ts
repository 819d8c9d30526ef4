import { mkdirSync } from "node:fs";
import { isWithin, resolvePath } from "../files/paths.ts";
import type { SessionPaths } from "../files/session-paths.ts";
import { bubblewrapCommand } from "../isolation/bubblewrap.ts";
import { guestMounts, withheldEnvironment } from "../isolation/guest.ts";
import { Mounts } from "../isolation/mounts.ts";
import type { SessionNetwork } from "../network/session-network.ts";
import { guardGit } from "./git-guard.ts";
import { type Survey, surveyWorkspace } from "./survey.ts";

/** Replaced by empty ones. Services keep their Unix sockets here, and a read-only mount doesn't stop a connection. */
const scratchDirectories = ["/tmp", "/var/tmp", "/run"];

/** The user's own caches are read-only, and package managers fail without one that they can write. */
const cacheVariables = {
  XDG_CACHE_HOME: ".cache",
  npm_config_cache: ".npm",
  YARN_GLOBAL_FOLDER: ".yarn",
  BUN_INSTALL_CACHE_DIR: ".bun",
  CARGO_HOME: ".cargo",
  GOMODCACHE: ".gomod",
};

/** The sandbox of one process and all that it starts. */
export interface Confinement {
  /** The command line that confines whatever follows it. */
  prefix: string[];
  /** To lay over the process's environment. Undefined removes a variable. */
  env: NodeJS.ProcessEnv;
  /** Call it once, when the last process has ended. Returns what it had to put right. Never rejects. */
  close(): Promise<string[]>;
}

export interface ExtraPaths {
  readable: readonly string[];
  writable: readonly string[];
  /** These stay hidden within what is readable. */
  hidden?: readonly string[];
}

export interface SandboxRequest {
  /** It may write only in the workspace. A guest's process is kept to its own files in any case. */
  isSandboxed: boolean;
  /** Without one, it has the node's. */
  network?: SessionNetwork;
  extra?: ExtraPaths;
}

/** Confines the commands of one turn. */
export class Sandbox {
  readonly #paths: SessionPaths;
  #survey: Survey | undefined;

  constructor(paths: SessionPaths) {
    this.#paths = paths;
  }

  async open({ isSandboxed, network, extra }: SandboxRequest): Promise<Confinement> {
    const membership = await network?.join();
    try {
      const files = isSandboxed || this.#paths.isGuest ? await this.#confineFiles(extra) : undefined;
      return {
        prefix: [...(membership?.prefix ?? []), ...(files?.prefix ?? [])],
        env: { ...files?.env, ...membership?.env },
        async close(): Promise<string[]> {
          membership?.leave();
          return (await files?.close()) ?? [];
        },
      };
    } catch (error) {
      membership?.leave();
      throw error;
    }
  }

  async #confineFiles(extra: ExtraPaths | undefined): Promise<Confinement> {
    const paths = this.#paths;
    const { root, isGuest, privateDirectory, hiddenSecrets } = paths;
    // Once a turn, so that a repository which the turn's commands make stays theirs to change or remove. Nothing in a
    // guest's workspace is ever run unconfined, so its repositories need no guard.
    if (!isGuest) this.#survey ??= await surveyWorkspace(paths);
    const survey = this.#survey;
    const mounts = survey ? ownerMounts(paths, survey) : guestMounts(paths);
    const [home, temporary] = [`${privateDirectory}/home`, `${privateDirectory}/tmp`];
    for (const directory of [home, temporary]) mkdirSync(directory, { recursive: true, mode: 0o700 });
    mounts.set(home, "write");
    // Other mounts than those of every command would not be safe beside the `/tmp` that commands share.
    if (extra) this.#admit(mounts, extra);
    else mounts.useAsTemporary(temporary);
    mounts.set(root, hiddenSecrets.some((secret) => isWithin(secret, root)) ? "hide" : "write");
    const close = survey ? guardGit(paths, survey, mounts) : async (): Promise<string[]> => [];
    const caches = Object.entries(cacheVariables).map(([name, directory]) => [name, `${home}/${directory}`]);
    const env = {
      ...(isGuest && { ...withheldEnvironment(), HOME: home }),
      ...Object.fromEntries(caches),
      TMPDIR: "/tmp",
    };
    return { prefix: bubblewrapCommand(mounts.toArguments(), root), env, close };
  }

  #admit(mounts: Mounts, { readable, writable, hidden = [] }: ExtraPaths): void {
    // A mount over the workspace, or over a directory that holds a secret, would undo the sandbox's own.
    const isSafe = (path: string): boolean => {
      const target = resolvePath("/", path);
      return !isWithin(target, this.#paths.root) && this.#paths.secretsUnder(target).length === 0;
    };
    for (const path of readable.filter(isSafe)) mounts.reveal(path);
    for (const path of writable.filter(isSafe)) mounts.set(resolvePath("/", path), "write");
    for (const path of hidden) mounts.set(resolvePath("/", path), "hide");
  }
}

/** All that the node's user can read, less the secrets. */
function ownerMounts({ node }: SessionPaths, { outer }: Survey): Mounts {
  const mounts = new Mounts("read");
  for (const path of [...scratchDirectories, ...node.secrets]) mounts.set(path, "hide");
  if (outer) {
    // Git would take files that it can't see for deleted.
    if (!scratchDirectories.includes(outer.worktree) && outer.worktree !== "/") mounts.set(outer.worktree, "read");
    mounts.set(outer.commonDir, "write");
  }
  return mounts;
}
