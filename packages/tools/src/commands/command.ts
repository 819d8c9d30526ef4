import { closeSync } from "node:fs";
import { limits, messageOf, type Process } from "@baton/protocol";
import { markedEnvironment, markingCommand } from "../processes/mark.ts";
import { type ProcessHooks, ProcessTree } from "../processes/process-tree.ts";
import type { Pipe, Spawned, Spawner } from "../processes/spawner.ts";
import type { Confinement } from "../sandbox/sandbox.ts";
import { firstBytes } from "../text.ts";
import type { Output } from "./output.ts";
import { PipeReader } from "./pipe-reader.ts";

export interface Launch {
  id: string;
  script: string;
  directory: string;
  confinement?: Confinement;
  env: NodeJS.ProcessEnv;
  pipe: Pipe;
  output: Output;
  hooks: ProcessHooks;
  spawner: Spawner;
}

/**
 * The shell waits for its script on stdin. So it runs nothing if the executor dies before the closing NUL, and takes
 * scripts too long for an argument.
 */
function shell(mark: number): string[] {
  const run = `IFS= read -r -d '' __script && exec </dev/null && eval "$__script"`;
  return ["bash", "--norc", "-c", `${markingCommand(mark)}; ${run}`];
}

/** A flood is read in bursts of this size with rests between, to leave the event loop to other sessions. */
const burstBytes = 1024 * 1024;
const restMs = 4;

/** What `/ps` lists. */
export interface SessionProcess {
  readonly id: string;
  view(): Process;
  /** Resolves when all its processes are gone. */
  kill(): Promise<void>;
}

/** A shell and everything that it starts. */
export class Command implements SessionProcess {
  readonly id: string;
  readonly script: string;
  readonly output: Output;
  /** The shell has exited, and all that it wrote has been read. */
  readonly exited: Promise<void>;
  /** Every process is gone, and all that they wrote has been read. */
  readonly ended: Promise<void>;
  hasFailed = false;
  /** How the shell ended. */
  ending = "";
  readonly #startedAtMs = performance.now();
  readonly #tree: ProcessTree<Spawned>;
  readonly #reader: PipeReader;

  constructor({ id, script, directory, confinement, env, pipe, output, hooks, spawner }: Launch) {
    this.id = id;
    this.script = script;
    this.output = output;
    const start = (mark: number): Spawned =>
      spawner.spawn([...(confinement?.prefix ?? []), ...shell(mark)], {
        cwd: directory,
        env: markedEnvironment(env, mark),
        outputFd: pipe.writeFd,
      });
    try {
      this.#tree = new ProcessTree(start, hooks);
    } catch (error) {
      closeSync(pipe.readFd);
      void confinement?.close();
      throw error;
    } finally {
      closeSync(pipe.writeFd);
    }
    this.#reader = this.#startReading(pipe.readFd);
    this.exited = this.#tree.exited.then((exit) => {
      this.hasFailed = "error" in exit || exit.code !== 0;
      if ("error" in exit) this.ending = `Could not start a shell in ${directory}: ${messageOf(exit.error)}`;
      else this.ending = exit.signal ? `Killed by ${exit.signal}` : `Exit code ${exit.code}`;
      this.#reader.drain();
    });
    this.ended = this.#tree.ended.then(async () => {
      this.#reader.drain();
      this.#reader.close();
      output.end();
      if (confinement) output.notes.push(...(await confinement.close()));
    });
    // A shell that is killed before it has read its script reports through `exited`.
    this.#tree.child.stdin?.on("error", () => {}).end(`${script}\0`);
  }

  get isRunning(): boolean {
    return this.#tree.isRunning;
  }

  view(): Process {
    return {
      id: this.id,
      command: firstBytes(this.script, limits.shownScriptBytes),
      isShell: false,
      ageMs: performance.now() - this.#startedAtMs,
      ending: this.isRunning ? "" : this.ending,
      output: this.output.recent,
    };
  }

  async kill(): Promise<void> {
    await this.#tree.end();
    await this.ended;
  }

  #startReading(fd: number): PipeReader {
    let burst = 0;
    const reader: PipeReader = new PipeReader(fd, (chunk) => {
      this.output.add(chunk);
      burst += chunk.length;
      if (burst < burstBytes) return true;
      burst = 0;
      setTimeout(() => reader.resume(), restMs);
      return false;
    });
    return reader;
  }
}
