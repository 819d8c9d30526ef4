import { type ChildProcess, type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { once } from "node:events";
import { resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { limits } from "@baton/protocol";
import which from "which";
import { markedEnvironment, markingCommand, newMark } from "./mark.ts";
import { killTrees, membersOf, signal, type TreeId } from "./members.ts";
import { type ProcessInfo, processTable } from "./process-table.ts";
import type { Spawned } from "./spawner.ts";
import { firstOf } from "./wait.ts";

/** How the guardian learns what to kill if this process dies. */
export interface ProcessHooks {
  /** Called before the tree's first process starts, and again whenever its id changes. */
  onProcessStart?(tree: TreeId): void;
  onProcessEnd?(tree: TreeId): void;
}

export type Exit = { code: number | null; signal: NodeJS.Signals | null } | { error: Error };

/** Nothing announces the end of a tree, so it is polled, ever more slowly up to this. */
const maxPollMs = 250;
/** Too short for pids to wrap around and pass the same number again. */
const youngMs = 1000;

/** A child process and everything that it starts, including what leaves its group, its session or its parent. */
export class ProcessTree<Child extends Spawned = ChildProcess> {
  readonly child: Child;
  /** The child has exited or failed to start, and `isRunning` says whether it left anything. Never rejects. */
  readonly exited: Promise<Exit>;
  /** The whole tree is gone. */
  readonly ended: Promise<void>;
  isRunning = true;
  readonly #hooks: ProcessHooks;
  readonly #startedAtMs = performance.now();
  #id: TreeId = { mark: newMark() };
  /** As last seen. */
  #members: ProcessInfo[] = [];
  #killedAtMs = Number.POSITIVE_INFINITY;

  /** `start` spawns the child detached, and passes the mark on to it. */
  constructor(start: (mark: number) => Child, hooks: ProcessHooks) {
    this.#hooks = hooks;
    hooks.onProcessStart?.(this.#id);
    try {
      this.child = start(this.#id.mark);
    } catch (error) {
      hooks.onProcessEnd?.(this.#id);
      throw error;
    }
    const { pid } = this.child;
    if (pid !== undefined) this.#update({ group: pid, startedAt: processTable.find(pid)?.startedAt });
    this.exited = once(this.child, "exit")
      .then(
        ([code, signal]): Exit => ({ code, signal }),
        (error): Exit => ({ error }),
      )
      .finally(() => this.#check());
    this.ended = this.exited.then(async () => {
      for (let ms = 1; this.isRunning; ms = Math.min(2 * ms, maxPollMs)) {
        await sleep(ms);
        this.#check();
      }
      hooks.onProcessEnd?.(this.#id);
    });
  }

  /** Sends every process SIGTERM, and SIGKILL after the grace period. */
  async end(): Promise<void> {
    if (this.isRunning) {
      const members = this.#search();
      const { group } = this.#id;
      if (group !== undefined) signal(-group, "SIGTERM");
      for (const member of members) if (member.group !== group) signal(member.pid, "SIGTERM");
    }
    if ((await firstOf(this.ended, limits.killGraceMs)) === "timeout") await this.kill();
  }

  /** Sends every process SIGKILL at once. */
  async kill(): Promise<void> {
    if (this.isRunning) killTrees([this.#id], this.#members);
    this.#killedAtMs = Math.min(this.#killedAtMs, performance.now());
    await this.ended;
  }

  #check(): void {
    // Whatever survives SIGKILL for long runs as another user or is stuck in the kernel, and is not worth waiting for.
    if (this.child.pid === undefined || performance.now() - this.#killedAtMs > limits.killGraceMs) {
      this.isRunning = false;
      return;
    }
    // While one member is as it was, the others need no search. One in the group is also proof that it still exists.
    const witness = this.#members.find(({ group }) => group === this.#id.group) ?? this.#members[0];
    const now = witness && processTable.find(witness.pid);
    if (witness && now?.startedAt === witness.startedAt && now.group === witness.group) return;
    // A search can miss a process whose parent forks it and exits meanwhile, so a miss is worth a second one.
    this.isRunning = this.#search().length > 0 || this.#search().length > 0;
    if (this.isRunning && this.#id.group !== undefined && !groupExists(this.#id.group)) {
      this.#update({ group: undefined });
    }
  }

  #search(): ProcessInfo[] {
    const isYoung = performance.now() - this.#startedAtMs < youngMs;
    this.#members = membersOf([this.#id], processTable.list(isYoung ? this.child.pid : undefined), this.#members);
    return this.#members;
  }

  #update(change: Partial<TreeId>): void {
    this.#id = { ...this.#id, ...change };
    this.#hooks.onProcessStart?.(this.#id);
  }
}

function groupExists(group: number): boolean {
  try {
    return process.kill(-group, 0);
  } catch {
    return false;
  }
}

export interface ProcessOptions {
  cwd: string;
  env: NodeJS.ProcessEnv;
}

export type PipedProcess = ProcessTree<ChildProcessWithoutNullStreams>;

/** Starts a program with pipes for its input and output. Rejects with the code ENOENT if there is no such program. */
export async function startProcess(
  program: string,
  args: readonly string[],
  { cwd, env }: ProcessOptions,
  hooks: ProcessHooks,
): Promise<PipedProcess> {
  const [bash, path] = await Promise.all([
    which("bash"),
    which(program.includes("/") ? resolve(cwd, program) : program, { path: env.PATH }),
  ]);
  const tree = new ProcessTree((mark) => {
    // With -p, bash reads no file and no function from the environment.
    const wrapper = ["--norc", "-p", "-c", `${markingCommand(mark)}; exec "$0" "$@"`];
    return spawn(bash, [...wrapper, path, ...args], { cwd, env: markedEnvironment(env, mark), detached: true });
  }, hooks);
  await once(tree.child, "spawn");
  return tree;
}
