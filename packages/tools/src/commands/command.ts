import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, readSync } from "node:fs";
import { Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { limits, messageOf } from "@baton/protocol";
import type { Output } from "./output.ts";
import type { Pipe } from "./pipes.ts";
import { ProcessGroup } from "./process-group.ts";
import { firstOf } from "./wait.ts";

export interface ProcessHooks {
  /** Called before the group's command can do anything. */
  onProcessStart?(pgid: number): void;
  onProcessEnd?(pgid: number): void;
}

export interface Launch {
  id: string;
  script: string;
  directory: string;
  /** The program that the shell runs under, with its arguments. */
  prefix: string[];
  env: NodeJS.ProcessEnv;
  pipe: Pipe;
  output: Output;
  hooks: ProcessHooks;
}

/**
 * The shell waits for its script on stdin. So it does nothing until its group has been reported, runs nothing if the
 * executor dies before the closing NUL, and takes scripts too long for an argument.
 */
const shell = ["bash", "--norc", "-c", `IFS= read -r -d '' __script && exec </dev/null && eval "$__script"`];

const readBuffer = Buffer.allocUnsafe(64 * 1024);
/** A flood is read in bursts of this size with rests between, to leave the event loop to other sessions. */
const burstBytes = 1024 * 1024;
const restMs = 4;
/** Nothing announces the end of a process group, so it is polled, ever more slowly up to this. */
const maxPollMs = 250;

/** A shell and everything that it starts: one process group. */
export class Command {
  readonly id: string;
  readonly script: string;
  readonly output: Output;
  /** The shell has exited, and all that it wrote has been read. */
  readonly exited: Promise<void>;
  /** The whole group is gone. */
  readonly ended: Promise<void>;
  isRunning = true;
  hasFailed = false;
  /** How the shell ended. */
  ending = "";
  readonly #group: ProcessGroup | undefined;
  readonly #reader: Socket;
  readonly #readFd: number;
  #isKilled = false;

  constructor({ id, script, directory, prefix, env, pipe, output, hooks }: Launch) {
    this.id = id;
    this.script = script;
    this.output = output;
    this.#readFd = pipe.readFd;
    const [program = "", ...args] = [...prefix, ...shell];
    let child: ReturnType<typeof spawn>;
    try {
      // A session of its own also means no terminal to wait on.
      child = spawn(program, args, {
        cwd: directory,
        env,
        detached: true,
        stdio: ["pipe", pipe.writeFd, pipe.writeFd],
      });
    } catch (error) {
      closeSync(pipe.readFd);
      throw error;
    } finally {
      closeSync(pipe.writeFd);
    }
    this.#reader = this.#startReading();
    const pgid = child.pid;
    this.#group = pgid === undefined ? undefined : new ProcessGroup(pgid);
    this.exited = once(child, "exit").then(
      ([code, signal]) => this.#onExit(code === 0, signal ? `Killed by ${signal}` : `Exit code ${code}`),
      (error) => this.#onExit(false, `Could not start ${program} in ${directory}: ${messageOf(error)}`),
    );
    this.ended = this.exited.then(async () => {
      for (let ms = 1; this.isRunning; ms = Math.min(2 * ms, maxPollMs)) {
        await sleep(ms);
        this.#check();
      }
      this.#reader.destroy();
      if (pgid !== undefined) hooks.onProcessEnd?.(pgid);
    });
    if (pgid !== undefined) hooks.onProcessStart?.(pgid);
    // A shell that is killed before it has read its script reports through `exited`.
    child.stdin?.on("error", () => {}).end(`${script}\0`);
  }

  async kill(): Promise<void> {
    this.#group?.signal("SIGTERM");
    if ((await firstOf(this.ended, limits.killGraceMs)) === "done") return;
    this.#group?.signal("SIGKILL");
    this.#isKilled = true;
    await this.ended;
  }

  #onExit(isSuccess: boolean, ending: string): void {
    this.hasFailed = !isSuccess;
    this.ending = ending;
    this.#check();
  }

  #check(): void {
    // Whatever survives SIGKILL is beyond reach, and not worth waiting for.
    this.isRunning = !this.#isKilled && this.#group?.isAlive() === true;
    this.#drain();
  }

  #startReading(): Socket {
    let burst = 0;
    const callback = (length: number): boolean => {
      this.output.add(readBuffer.subarray(0, length));
      burst += length;
      if (burst < burstBytes) return true;
      burst = 0;
      setTimeout(() => reader.resume(), restMs);
      return false;
    };
    const options = { fd: this.#readFd, readable: true, writable: false, onread: { buffer: readBuffer, callback } };
    const reader = new Socket(options).on("error", () => {});
    return reader;
  }

  /** Takes what the pipe holds now. Waiting for its end would wait for `sleep 60 &`. */
  #drain(): void {
    try {
      for (let total = 0; total < burstBytes && !this.#reader.destroyed; ) {
        const length = readSync(this.#readFd, readBuffer);
        if (length === 0) return;
        this.output.add(readBuffer.subarray(0, length));
        total += length;
      }
    } catch {
      // EAGAIN: it is empty.
    }
  }
}
