import type { ChildProcess } from "node:child_process";
import { BatonError, limits } from "@baton/protocol";
import type { Git } from "./run.ts";

/** Git answers each path with the rule's file, line and pattern, and the path itself. */
const fieldsPerAnswer = 4;

/** One running `git check-ignore`. It reads the rules once, so it serves a single walk. */
export class IgnoreCheck {
  readonly #git: Git;
  readonly #child: ChildProcess;
  readonly #fields: string[] = [];
  #rest = "";
  #hasEnded = false;
  #onChange?: () => void;

  constructor(git: Git) {
    this.#git = git;
    // With the index, git would compare each path with all that it tracks.
    const args = ["check-ignore", "--no-index", "--stdin", "-z", "--verbose", "--non-matching"];
    this.#child = git.start(args, ["pipe", "pipe", "ignore"], { GIT_FLUSH: "1", GIT_LITERAL_PATHSPECS: "0" });
    this.#child.stdout?.setEncoding("latin1").on("data", (text: string) => {
      const fields = (this.#rest + text).split("\0");
      this.#rest = fields.pop() ?? "";
      for (const field of fields) this.#fields.push(field);
      this.#onChange?.();
    });
    const end = (): void => {
      this.#hasEnded = true;
      this.#onChange?.();
    };
    this.#child.on("error", end).on("close", end);
  }

  /** Whether each path, from the top of the repository, is ignored. Undefined if git is missing or can't open it. */
  async ask(paths: readonly string[]): Promise<boolean[] | undefined> {
    // The dot keeps a name that begins with a colon from being read as an instruction.
    this.#child.stdin?.write(paths.map((path) => `./${path}\0`).join(""));
    while (this.#fields.length < paths.length * fieldsPerAnswer) {
      if (this.#hasEnded) return undefined;
      await this.#changed();
    }
    const fields = this.#fields.splice(0);
    return paths.map((_, index) => /^[^!]/.test(fields[index * fieldsPerAnswer + 2] ?? ""));
  }

  close(): void {
    this.#child.kill();
  }

  #changed(): Promise<void> {
    return new Promise((resolve, reject) => {
      const timer = setTimeout(() => {
        const message = `Git doesn't say what is ignored in ${this.#git.worktree}. Check that \`git status\` works there.`;
        reject(new BatonError("conflict", message));
      }, limits.gitAnswerMs);
      this.#onChange = (): void => {
        clearTimeout(timer);
        resolve();
      };
    });
  }
}
