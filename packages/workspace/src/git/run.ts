import { type ChildProcess, type StdioOptions, spawn } from "node:child_process";
import { once } from "node:events";
import { relative, resolve } from "node:path";
import type { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { BatonError } from "@baton/protocol";
import { hasErrno } from "../disk/disk.ts";

export interface RunOptions {
  input?: string;
  /** Of the input and the output. Latin-1 keeps every byte of a path or a commit, whatever its encoding. */
  encoding?: "utf8" | "latin1";
  /** File descriptors, for packs. */
  stdin?: number;
  stdout?: number;
  env?: Record<string, string>;
  /** Ends git and all that it started. Git then also has no terminal, so ssh can't ask at the node's. */
  signal?: AbortSignal;
}

/** Git ran, and refused. */
export class GitError extends BatonError {
  readonly stderr: string;

  constructor(lead: string, stderr: string) {
    super("conflict", `${lead}: ${stderr.split("\n")[0]}`);
    this.stderr = stderr;
  }
}

export class GitMissing extends BatonError {
  constructor() {
    super("conflict", "The session changed a repository, and bringing that back needs git. Install it and try again.");
  }
}

export const noPrograms = [
  "core.hooksPath=/dev/null",
  "core.fsmonitor=",
  "protocol.allow=never",
  "log.showSignature=false",
];

/** Runs git's plumbing on a user's repository, with every setting that would start another program turned off. */
export class Git {
  readonly worktree: string;
  readonly gitDir: string;
  readonly #env: NodeJS.ProcessEnv;
  readonly #settings: readonly string[];
  #emptyTree?: Promise<string>;

  constructor(worktree: string, gitDir: string, settings = noPrograms, env = environmentFor(worktree, gitDir)) {
    this.worktree = worktree;
    this.gitDir = gitDir;
    this.#settings = settings;
    this.#env = env;
  }

  /** For commands that write the index, which may run a clean filter. */
  async withoutFilters(): Promise<Git> {
    const filters = await this.ask(["config", "--name-only", "--get-regexp", "^filter\\."]);
    const noFilters = (filters?.split("\n") ?? []).map((name) => `${name}=`);
    return new Git(this.worktree, this.gitDir, [...this.#settings, ...noFilters], this.#env);
  }

  /** The same repository, which also sees the objects in `directory`, and writes new ones there. */
  async withObjectsIn(directory: string): Promise<Git> {
    const own = await this.pathOf("objects");
    const env = {
      ...this.#env,
      GIT_OBJECT_DIRECTORY: directory,
      GIT_ALTERNATE_OBJECT_DIRECTORIES: `"${own.replace(/["\\]/g, "\\$&")}"`,
    };
    return new Git(this.worktree, this.gitDir, [...this.#settings], env);
  }

  start(args: readonly string[], stdio: StdioOptions, env?: Record<string, string>, detached = false): ChildProcess {
    const child = spawn("git", [...this.#settings.flatMap((setting) => ["-c", setting]), ...args], {
      cwd: this.worktree,
      env: { ...this.#env, ...env },
      stdio,
      detached,
    });
    // A git that exits before it has read its input says why through its status.
    child.stdin?.on("error", () => undefined);
    return child;
  }

  async run(args: readonly string[], options: RunOptions = {}): Promise<string> {
    const { input = "", encoding = "utf8", signal } = options;
    signal?.throwIfAborted();
    const child = this.start(args, [options.stdin ?? "pipe", options.stdout ?? "pipe", "pipe"], options.env, !!signal);
    const kill = (): void => killGroup(child);
    signal?.addEventListener("abort", kill);
    child.stdin?.end(input, encoding);
    const read = async (stream: Readable | null): Promise<Buffer> => (stream ? buffer(stream) : Buffer.alloc(0));
    try {
      const [[status], output, errors] = await Promise.all([
        once(child, "close"),
        read(child.stdout),
        read(child.stderr),
      ]);
      if (status === 0) return output.toString(encoding).replace(/\n$/, "");
      signal?.throwIfAborted();
      const command = args.find((arg) => /^[a-z][a-z-]*$/.test(arg));
      throw new GitError(`git ${command} failed in ${this.worktree}`, errors.toString().trim());
    } catch (error) {
      throw hasErrno(error, "ENOENT") ? new GitMissing() : error;
    } finally {
      signal?.removeEventListener("abort", kill);
    }
  }

  async lines(args: readonly string[], options?: RunOptions): Promise<string[]> {
    return (await this.run(args, options)).split("\n").filter(Boolean);
  }

  /** For questions that git answers with its exit status: undefined is no. */
  async ask(args: readonly string[], options?: RunOptions): Promise<string | undefined> {
    try {
      return await this.run(args, options);
    } catch (error) {
      if (error instanceof GitError) return undefined;
      throw error;
    }
  }

  /** Whether git is installed, and new enough for this repository. */
  async works(): Promise<boolean> {
    try {
      return (await this.ask(["rev-parse", "--git-dir"])) !== undefined;
    } catch (error) {
      if (error instanceof GitMissing) return false;
      throw error;
    }
  }

  /** Where git keeps something of this name, such as `objects`. */
  async pathOf(name: string): Promise<string> {
    return resolve(this.worktree, await this.run(["rev-parse", "--git-path", name]));
  }

  commitOf(ref: string): Promise<string | undefined> {
    return this.ask(["rev-parse", "--quiet", "--verify", `${ref}^{commit}`]);
  }

  /** Undefined if HEAD is detached. */
  async currentBranch(): Promise<string | undefined> {
    return (await this.ask(["symbolic-ref", "--quiet", "HEAD"]))?.replace("refs/heads/", "");
  }

  /** The object of each ref, by its full name. */
  async refs(...prefixes: string[]): Promise<Map<string, string>> {
    const lines = await this.lines(["for-each-ref", "--format=%(refname) %(objectname)", ...prefixes]);
    return new Map(lines.map((line) => line.split(" ") as [string, string]));
  }

  emptyTree(): Promise<string> {
    this.#emptyTree ??= this.run(["hash-object", "-t", "tree", "--stdin"]);
    return this.#emptyTree;
  }

  async contains(descendant: string, ancestor: string): Promise<boolean> {
    return (await this.ask(["merge-base", "--is-ancestor", ancestor, descendant])) !== undefined;
  }
}

function killGroup({ pid }: ChildProcess): void {
  try {
    if (pid) process.kill(-pid, "SIGTERM");
  } catch {
    // It has just ended.
  }
}

function environmentFor(worktree: string, gitDir: string): NodeJS.ProcessEnv {
  // A caller's GIT_INDEX_FILE or the like, as under a hook, is about some other repository.
  const inherited = Object.entries(process.env).filter(([name]) => !/^GIT_(?!CONFIG_)/.test(name));
  return {
    ...Object.fromEntries(inherited),
    // A relative path lets `includeIf` match the directory as the user's shell spells it, through links too.
    GIT_DIR: relative(worktree, gitDir) || ".",
    GIT_WORK_TREE: worktree,
    GIT_NO_LAZY_FETCH: "1",
    GIT_NO_REPLACE_OBJECTS: "1",
    GIT_LITERAL_PATHSPECS: "1",
  };
}
