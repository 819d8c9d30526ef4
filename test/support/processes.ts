import { execFileSync, type SpawnOptions, spawn } from "node:child_process";
import { EventEmitter } from "node:events";
import { stripVTControlCharacters } from "node:util";
import { eventually } from "./eventually.ts";

export interface Result {
  /** Null when a signal ended the process. */
  code: number | null;
  stdout: string;
  stderr: string;
}

/** A process id with its start time, since ids are used again. */
export interface ProcessRef {
  pid: number;
  started: string;
}

function processTable() {
  return execFileSync("ps", ["-A", "-o", "pid=,ppid=,stat=,lstart="], { encoding: "utf8" })
    .trim()
    .split("\n")
    .map((line) => line.trim().split(/\s+/))
    .filter(([, , state]) => !state?.startsWith("Z"))
    .map(([pid, parent, , ...started]) => ({ pid: Number(pid), parent: Number(parent), started: started.join(" ") }));
}

export function descendantsOf(pid: number, table = processTable()): ProcessRef[] {
  return table.filter(({ parent }) => parent === pid).flatMap((child) => [child, ...descendantsOf(child.pid, table)]);
}

function survivorsOf(processes: ProcessRef[]): ProcessRef[] {
  if (processes.length === 0) return [];
  return processTable().filter((row) =>
    processes.some(({ pid, started }) => pid === row.pid && started === row.started),
  );
}

export function signalIfAlive(pid: number, signal: NodeJS.Signals) {
  try {
    process.kill(pid, signal);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "ESRCH") throw error;
  }
}

const undisposed = new Set<Running>();
process.on("exit", () => {
  for (const running of undisposed) running.signal("SIGKILL");
});

/** The end of what each process of the current test file has written. */
export function recentOutput() {
  return [...undisposed].map(({ name, output }) => `── ${name} ──\n${output.slice(-6000)}`).join("\n");
}

export async function disposeAll() {
  await Promise.all([...undisposed].map((running) => running.dispose()));
}

/** How long children get to notice that their parent is gone. */
const orphanGraceMs = 3000;

/** A child process, with everything that it has written. */
export class Running {
  stdout = "";
  stderr = "";
  /** Both streams, in order of arrival. */
  output = "";
  readonly name;
  readonly child;
  readonly pid;
  /** Settles when the process has ended and its output is whole. */
  readonly result: Promise<Result>;
  readonly #exited: Promise<void>;
  readonly #changes = new EventEmitter().setMaxListeners(0);
  readonly #descendants: ProcessRef[] = [];
  #closed = false;

  constructor(name: string, command: string, args: string[], options: SpawnOptions = {}) {
    this.name = name;
    this.child = spawn(command, args, { ...options, stdio: "pipe" });
    if (this.child.pid === undefined) throw new Error(`Could not start ${command}`);
    this.pid = this.child.pid;
    // A command may end without reading its input.
    this.child.stdin.on("error", () => {});
    for (const stream of ["stdout", "stderr"] as const) {
      this.child[stream].setEncoding("utf8").on("data", (text: string) => {
        this[stream] += text;
        this.output += text;
        this.#changes.emit("change");
      });
    }
    this.#exited = new Promise((resolve) => this.child.once("exit", () => resolve()));
    this.result = new Promise((resolve) => {
      this.child.once("close", (code) => {
        this.#closed = true;
        this.#changes.emit("change");
        resolve({ code, stdout: this.stdout, stderr: this.stderr });
      });
    });
    undisposed.add(this);
  }

  get isAlive() {
    return this.child.exitCode === null && this.child.signalCode === null;
  }

  /** Waits for text on either stream, past the first `from` characters, and fails if the process ends without it. */
  async waitFor(text: string | RegExp, from = 0): Promise<string[]> {
    for (;;) {
      const output = stripVTControlCharacters(this.output.slice(from));
      const match = typeof text === "string" ? output.includes(text) && [text] : text.exec(output);
      if (match) return match;
      if (this.#closed) throw new Error(`${this.name} ended without writing ${text}:\n${this.output}`);
      await EventEmitter.once(this.#changes, "change");
    }
  }

  signal(signal: NodeJS.Signals) {
    this.child.kill(signal);
  }

  /** Signals this process alone, and waits for its end. */
  async end(signal: NodeJS.Signals) {
    if (this.isAlive) this.#descendants.push(...descendantsOf(this.pid));
    this.signal(signal);
    await this.#exited;
  }

  /** What still runs of the descendants that it had when `end` was called. */
  get orphans() {
    return survivorsOf(this.#descendants);
  }

  /** Ends the process and everything it started. Orphans get a moment first, since a guardian has work to do. */
  async dispose() {
    await this.end("SIGKILL");
    for (const { pid } of this.orphans) signalIfAlive(pid, "SIGCONT");
    await eventually(() => this.orphans.length === 0, orphanGraceMs).catch(() => {
      for (const { pid } of this.orphans) signalIfAlive(pid, "SIGKILL");
    });
    undisposed.delete(this);
  }
}
