import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { BatonError, messageOf } from "@baton/protocol";
import type { Logger } from "pino";

const titles = {
  postgres: "The embedded database",
  nats: "nats-server",
  node: "This machine's node",
  coordinator: "The coordinator",
};

export interface Program {
  part: keyof typeof titles;
  command: string[];
  env?: NodeJS.ProcessEnv;
  /** The line that it writes once it serves. */
  ready: RegExp;
  /** Whether it writes its log on our stderr. Otherwise its output is kept to explain its end. */
  sharesLog?: boolean;
  /** How long it gets between SIGTERM and SIGKILL. */
  stopMs: number;
  /** If its last line matches this, it is not restarted. */
  final?: RegExp;
}

export interface Supervised {
  /** The match of `ready` at its first start. */
  announcement: RegExpExecArray;
  stop(): Promise<void>;
}

/**
 * Becomes the program, after leaving behind a watcher that kills it when stdin closes, as it does however we die.
 * The watcher stays in the program's process group, so the id that it kills can't have passed to another process.
 */
const lifeline = 'exec 3<&0; (trap "" INT TERM; read -r _ <&3; kill -9 $$) >/dev/null 2>&1 & exec "$@" 3<&- </dev/null';

const keptLines = 10;
const restartPauseMs = { min: 50, max: 5000 };

/** One start of a program. */
export class Run {
  readonly ready: Promise<RegExpExecArray>;
  /** Resolves with the exit status, or null after a signal. */
  readonly ended: Promise<number | null>;
  readonly #child: ChildProcess;
  readonly #lastLines: string[] = [];

  constructor({ part, command, env, ready, sharesLog }: Program, log: Logger) {
    // In a process group of its own, Ctrl-C doesn't reach it, and the parts can be stopped in order.
    this.#child = spawn("/bin/sh", ["-c", lifeline, `baton-${part}`, ...command], {
      env,
      detached: true,
      stdio: ["pipe", "pipe", sharesLog ? "inherit" : "pipe"],
    });
    this.ended = once(this.#child, "close").then(
      ([status]) => status,
      (error) => {
        this.#lastLines.push(messageOf(error));
        return null;
      },
    );
    this.ready = new Promise((resolve, reject) => {
      const onLine = (line: string): void => {
        log.debug(line);
        if (this.#lastLines.push(line) > keptLines) this.#lastLines.shift();
        const match = ready.exec(line);
        if (!match) return;
        log.info({ childPid: this.#child.pid }, "started");
        resolve(match);
      };
      for (const input of [this.#child.stdout, this.#child.stderr])
        if (input) createInterface(input).on("line", onLine);
      void this.ended.then(() => {
        const why = sharesLog ? "Its message is above." : `It wrote:\n${this.output}`;
        reject(new BatonError("unavailable", `${titles[part]} did not start. ${why}`));
      });
    });
  }

  get output(): string {
    return this.#lastLines.join("\n");
  }

  kill(): void {
    this.#child.kill("SIGKILL");
  }

  async stop(withinMs: number): Promise<void> {
    this.#child.kill("SIGTERM");
    const timer = setTimeout(() => this.#child.kill("SIGKILL"), withinMs);
    await this.ended;
    clearTimeout(timer);
  }
}

/** Starts a program, and starts it again whenever it ends. It never outlives this process. */
export async function supervise(program: Program, parentLog: Logger): Promise<Supervised> {
  const log = parentLog.child({ part: program.part });
  let run = new Run(program, log);
  let isStopping = false;
  const announcement = await run.ready;

  const keepAlive = async (): Promise<void> => {
    for (let pauseMs = restartPauseMs.min; ; ) {
      const status = await run.ended;
      if (isStopping) return;
      if (program.final?.test(run.output))
        return log.error({ status }, "ended, and stays down until the next `baton up`");
      log.warn({ status, output: run.output }, "ended; starting it again");
      await sleep(pauseMs);
      if (isStopping) return;
      run = new Run(program, log);
      pauseMs = await run.ready.then(
        () => restartPauseMs.min,
        () => Math.min(pauseMs * 2, restartPauseMs.max),
      );
    }
  };
  void keepAlive();

  return {
    announcement,
    stop: (): Promise<void> => {
      isStopping = true;
      return run.stop(program.stopMs);
    },
  };
}
