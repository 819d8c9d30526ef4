import { spawn } from "node:child_process";
import { once } from "node:events";
import type { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { BatonError } from "@baton/protocol";
import { hasErrno } from "../disk/disk.ts";

export interface RunOptions {
  input?: string;
  /** File descriptors, for packs. */
  stdin?: number;
  stdout?: number;
  env?: Record<string, string>;
}

/** Git ran, and refused. */
export class GitError extends BatonError {}

/** Runs git's plumbing on a user's repository, with every setting that would start another program turned off. */
export class Git {
  readonly worktree: string;
  readonly gitDir: string;
  readonly #env: NodeJS.ProcessEnv;
  readonly #settings: readonly string[];

  private constructor(worktree: string, gitDir: string, settings: readonly string[], env: NodeJS.ProcessEnv) {
    this.worktree = worktree;
    this.gitDir = gitDir;
    this.#settings = settings;
    this.#env = env;
  }

  static async open(worktree: string, gitDir: string): Promise<Git> {
    // A caller's GIT_INDEX_FILE or the like, as under a hook, is about some other repository.
    const inherited = Object.entries(process.env).filter(([name]) => !/^GIT_(?!CONFIG_(GLOBAL|NOSYSTEM)$)/.test(name));
    const env = { ...Object.fromEntries(inherited), GIT_DIR: gitDir, GIT_WORK_TREE: worktree };
    const settings = ["core.hooksPath=/dev/null", "core.fsmonitor=", "protocol.allow=never"];
    // Even writing the index may run a clean filter.
    const filters = await new Git(worktree, gitDir, settings, env).ask([
      "config",
      "--name-only",
      "--get-regexp",
      "^filter\\.",
    ]);
    const noFilters = (filters?.split("\n") ?? []).map((name) => `${name}=`);
    return new Git(worktree, gitDir, [...settings, ...noFilters], env);
  }

  /** The same repository, which also sees the objects in another directory. */
  seeing(objects: string): Git {
    const env = { ...this.#env, GIT_ALTERNATE_OBJECT_DIRECTORIES: `"${objects.replace(/["\\]/g, "\\$&")}"` };
    return new Git(this.worktree, this.gitDir, this.#settings, env);
  }

  async run(args: readonly string[], options: RunOptions = {}): Promise<string> {
    const child = spawn("git", [...this.#settings.flatMap((setting) => ["-c", setting]), ...args], {
      cwd: this.worktree,
      env: { ...this.#env, ...options.env },
      stdio: [options.stdin ?? "pipe", options.stdout ?? "pipe", "pipe"],
    });
    // A git that exits before it has read its input says why through its status.
    child.stdin?.on("error", () => undefined).end(options.input);
    const read = async (stream: Readable | null): Promise<string> => (stream ? text(stream) : "");
    try {
      const [[status], output, errors] = await Promise.all([
        once(child, "close"),
        read(child.stdout),
        read(child.stderr),
      ]);
      if (status === 0) return output.replace(/\n$/, "");
      throw new GitError("conflict", `git ${args[0]} failed in ${this.worktree}: ${errors.trim().split("\n")[0]}`);
    } catch (error) {
      if (!hasErrno(error, "ENOENT")) throw error;
      throw new BatonError(
        "conflict",
        "The session made commits, and bringing them back needs git. Install it and try again.",
      );
    }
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

  commitOf(ref: string): Promise<string | undefined> {
    return this.ask(["rev-parse", "--quiet", "--verify", `${ref}^{commit}`]);
  }

  async contains(descendant: string, ancestor: string): Promise<boolean> {
    return (await this.ask(["merge-base", "--is-ancestor", ancestor, descendant])) !== undefined;
  }
}
