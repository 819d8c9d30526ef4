// On Linux, Node starts a process by forking itself, which costs a large one several milliseconds. The C library's
// `posix_spawn` copies no page tables. On macOS Node calls that itself.
import { spawn } from "node:child_process";
import { EventEmitter } from "node:events";
import { closeSync } from "node:fs";
import { Socket } from "node:net";
import { constants } from "node:os";
import type { Writable } from "node:stream";

/** Emits `exit` or `error`, as a `ChildProcess` does. */
export interface Spawned extends EventEmitter {
  pid?: number | undefined;
  stdin: Writable | null;
}

interface ShellOptions {
  cwd: string;
  env: NodeJS.ProcessEnv;
  /** Takes both stdout and stderr. */
  outputFd: number;
}

export interface Pipe {
  readFd: number;
  writeFd: number;
}

export interface Spawner {
  /** Starts a program in a session of its own, which also means no terminal to wait on. */
  spawn(command: string[], options: ShellOptions): Spawned;
  /** Undefined where no pipe can be made without a program's help. */
  pipe(): Pipe | undefined;
}

const closeOnExec = 0o200_0000;
const noHang = 1;
const flags = { defaultSignals: 0x04, signalMask: 0x08, newSession: 0x80 };
/** More than glibc or musl needs for the attributes, the file actions or a set of signals. */
const structBytes = 512;
const signalNames = new Map(
  Object.entries(constants.signals)
    .reverse()
    .map(([name, number]) => [number, name]),
);

export const nodeSpawner: Spawner = {
  spawn: ([program = "", ...args], { cwd, env, outputFd }) =>
    spawn(program, args, { cwd, env, detached: true, stdio: ["pipe", outputFd, outputFd] }),
  pipe: () => undefined,
};

export async function loadLibcSpawner(): Promise<Spawner> {
  const libc = (await import("koffi")).default.load(null);
  const pipe2 = libc.func("int pipe2(void *, int)");
  const initActions = libc.func("int posix_spawn_file_actions_init(void *)");
  const addDup = libc.func("int posix_spawn_file_actions_adddup2(void *, int, int)");
  const addChdir = libc.func("int posix_spawn_file_actions_addchdir_np(void *, const char *)");
  const destroyActions = libc.func("int posix_spawn_file_actions_destroy(void *)");
  const posixSpawn = libc.func("int posix_spawnp(void *, const char *, void *, void *, const char **, const char **)");
  const waitPid = libc.func("int waitpid(int, void *, int)");

  // Node ignores SIGPIPE, which a child must not inherit. The mask starts out empty.
  const [attributes, actions] = [Buffer.alloc(structBytes), Buffer.alloc(structBytes)];
  const allSignals = Buffer.alloc(structBytes, 0xff);
  libc.func("int posix_spawnattr_init(void *)")(attributes);
  libc.func("int posix_spawnattr_setsigdefault(void *, void *)")(attributes, allSignals);
  const allFlags = flags.defaultSignals | flags.signalMask | flags.newSession;
  libc.func("int posix_spawnattr_setflags(void *, short)")(attributes, allFlags);

  // Node waits only for the children that it started.
  const running = new Map<number, Spawned>();
  const results = new Int32Array(2);
  process.on("SIGCHLD", () => {
    for (const [pid, child] of running) {
      if (waitPid(pid, results, noHang) !== pid) continue;
      running.delete(pid);
      const [status = 0] = results;
      const signal = status & 0x7f;
      child.emit("exit", signal ? null : status >> 8, signal ? (signalNames.get(signal) ?? `signal ${signal}`) : null);
    }
  });

  function pipe(): Pipe | undefined {
    if (pipe2(results, closeOnExec) !== 0) return undefined;
    const [readFd = -1, writeFd = -1] = results;
    return { readFd, writeFd };
  }

  /** Whatever fails here is left to Node, which then reports the cause in its usual way. */
  function start(command: string[], options: ShellOptions): Spawned {
    const variables = Object.entries(options.env).flatMap(([name, value]) =>
      value === undefined ? [] : `${name}=${value}`,
    );
    const hasNul = [...command, ...variables, options.cwd].some((text) => text.includes("\0"));
    const input = hasNul ? undefined : pipe();
    if (!input) return nodeSpawner.spawn(command, options);
    const { readFd, writeFd } = input;
    initActions(actions);
    const failure =
      addDup(actions, readFd, 0) ||
      addDup(actions, options.outputFd, 1) ||
      addDup(actions, options.outputFd, 2) ||
      addChdir(actions, options.cwd) ||
      posixSpawn(results, command[0], actions, attributes, [...command, null], [...variables, null]);
    destroyActions(actions);
    closeSync(readFd);
    if (failure) {
      closeSync(writeFd);
      return nodeSpawner.spawn(command, options);
    }
    const [pid = 0] = results;
    const child = Object.assign(new EventEmitter(), { pid, stdin: new Socket({ fd: writeFd, readable: false }) });
    running.set(pid, child);
    return child;
  }

  return { spawn: start, pipe };
}

let loading: Promise<Spawner> | undefined;

/** The quickest way that this machine has. */
export function loadSpawner(): Promise<Spawner> {
  loading ??= process.platform === "linux" ? loadLibcSpawner().catch(() => nodeSpawner) : Promise.resolve(nodeSpawner);
  return loading;
}
