import { type ChildProcess, spawn } from "node:child_process";
import { closeSync } from "node:fs";
import { createRequire } from "node:module";
import { constants } from "node:os";
import { dirname, join } from "node:path";
import type { Writable } from "node:stream";
import { BatonError, messageOf, type ShellRequest, type TerminalSize } from "@baton/protocol";
import { PipeReader } from "../commands/pipe-reader.ts";
import { nodePaths } from "../isolation/node-paths.ts";
import { markedEnvironment, markingCommand } from "../processes/mark.ts";
import { type ProcessHooks, ProcessTree } from "../processes/process-tree.ts";
import type { Pipe } from "../processes/spawner.ts";
import type { Confinement } from "../sandbox/sandbox.ts";

/** The shell's output stays paused until the promise resolves. */
export type OnOutput = (bytes: Uint8Array, from: "stdout" | "stderr") => Promise<void>;

export interface ShellLaunch extends ShellRequest {
  directory: string;
  confinement?: Confinement;
  env: NodeJS.ProcessEnv;
  /** What a terminal without a command runs. */
  program: string;
  pipes: Record<"stdout" | "stderr", Pipe>;
  hooks: ProcessHooks;
  onOutput: OnOutput;
}

const terminalHost = join(import.meta.dirname, "terminal-host.js");

/** What a sandbox must let a terminal read. The library's binary is in a package beside its own. */
export function terminalPaths(): string[] {
  const library = createRequire(import.meta.url).resolve("@lydell/node-pty");
  return [...nodePaths(), import.meta.dirname, dirname(dirname(library))];
}

/** The kernel keeps each in 16 bits. A terminal that doesn't know its size says 0. */
function sizeArguments({ columns, rows }: TerminalSize): string[] {
  return [columns || 80, rows || 24].map((count) => String(Math.min(count, 0xffff)));
}

function commandLine({ command, terminal, program }: ShellLaunch, mark: number): string[] {
  const shell = command ? ["bash", "-c", command] : [terminal ? program : "bash"];
  // Node gives a child a socket for its input, and `/dev/stdin` can't open one.
  const [run, args] = terminal
    ? ['exec "$@"', [process.execPath, terminalHost, ...sizeArguments(terminal), ...shell]]
    : ['exec "$@" < <(exec cat 2>/dev/null)', shell];
  return ["bash", "--norc", "-c", `${markingCommand(mark)}; ${run}`, "bash", ...args];
}

/** A user's shell in a workspace, and everything that it starts. Unlike a command it takes input, and keeps no output. */
export class Shell {
  /** Resolves to the exit status once all the shell's own output has been passed on. Later output is dropped. */
  readonly exited: Promise<number>;
  /** Every process is gone. Resolves to what the sandbox had to put right. */
  readonly ended: Promise<string[]>;
  readonly #tree: ProcessTree;
  readonly #input: Writable;
  readonly #sizes?: Writable;

  constructor(launch: ShellLaunch) {
    const { directory, confinement, env, pipes, terminal, hooks } = launch;
    const start = (mark: number): ChildProcess => {
      const [program = "", ...args] = [...(confinement?.prefix ?? []), ...commandLine(launch, mark)];
      return spawn(program, args, {
        cwd: directory,
        env: markedEnvironment(env, mark),
        detached: true,
        stdio: ["pipe", pipes.stdout.writeFd, pipes.stderr.writeFd, terminal ? "pipe" : "ignore"],
      });
    };
    let onOutput: OnOutput | undefined = launch.onOutput;
    const readers = (["stdout", "stderr"] as const).map((from) => {
      const reader: PipeReader = new PipeReader(pipes[from].readFd, (chunk) => {
        void onOutput?.(Buffer.from(chunk), from).then(() => reader.resume());
        return !onOutput;
      });
      return reader;
    });
    const release = async (): Promise<string[]> => {
      for (const reader of readers) reader.close();
      return (await confinement?.close()) ?? [];
    };
    try {
      this.#tree = new ProcessTree(start, hooks);
    } catch (error) {
      void release();
      throw error;
    } finally {
      for (const { writeFd } of Object.values(pipes)) closeSync(writeFd);
    }
    const [input, , , sizes] = this.#tree.child.stdio as (Writable | null)[];
    // A shell that has gone reports through `exited`.
    this.#input = (input as Writable).on("error", () => {});
    this.#sizes = sizes?.on("error", () => {});
    this.exited = this.#tree.exited.then((exit) => {
      for (const reader of readers) reader.drain();
      onOutput = undefined;
      this.#sizes?.destroy();
      if ("error" in exit)
        throw new BatonError("conflict", `No shell starts in ${directory}: ${messageOf(exit.error)}`);
      return exit.signal ? 128 + constants.signals[exit.signal] : (exit.code ?? 0);
    });
    this.ended = this.#tree.ended.then(release);
  }

  /** Any of its processes. */
  get isRunning(): boolean {
    return this.#tree.isRunning;
  }

  /** Resolves when the shell can take more. */
  write(bytes: Uint8Array): Promise<void> {
    return new Promise((resolve) => this.#input.write(bytes, () => resolve()));
  }

  endInput(): void {
    this.#input.end();
  }

  resize(size: TerminalSize): void {
    if (!this.#sizes?.writableNeedDrain) this.#sizes?.write(`${sizeArguments(size).join(" ")}\n`);
  }

  async kill(): Promise<void> {
    await this.#tree.end();
    await this.ended;
  }
}
