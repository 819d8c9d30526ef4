import type { SpawnOptions } from "node:child_process";
import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { descendantsOf, Running, signalIfAlive } from "../processes.ts";

/** Something that a test can break. */
export interface Part {
  /** Of its current process, where that runs on this machine. */
  pid?(): number;
  kill(): Promise<void>;
  /** Asks it to end, and waits until it has. */
  terminate(): Promise<void>;
  freeze(): Promise<void>;
  thaw(): Promise<void>;
  /** Kills it if it runs, starts it at the same address with the same data, and waits until it serves. */
  restart(): Promise<void>;
}

export interface Server extends Part {
  url: string;
  stop(): Promise<void>;
}

export interface LocalServerOptions {
  name: string;
  command: string;
  args: string[];
  /** What it logs once it serves. */
  ready: string;
  /** The signal for a clean end that waits for no client. */
  terminateSignal: NodeJS.Signals;
  spawn?: SpawnOptions;
}

/** A server on this machine. Faults hit its whole process tree, as they would hit its machine. */
export async function startLocalServer(options: LocalServerOptions): Promise<Omit<Server, "url">> {
  const start = async () => {
    const started = new Running(options.name, options.command, options.args, options.spawn);
    await started.waitFor(options.ready);
    return started;
  };
  let running = await start();
  const signalAll = async (signal: NodeJS.Signals) => {
    if (!running.isAlive) return;
    running.signal(signal);
    for (const { pid } of descendantsOf(running.pid)) signalIfAlive(pid, signal);
  };
  const kill = async () => {
    if (running.isAlive) {
      running.signal("SIGSTOP");
      for (const { pid } of descendantsOf(running.pid)) signalIfAlive(pid, "SIGKILL");
    }
    await running.dispose();
  };
  return {
    pid: () => running.pid,
    kill,
    terminate: () => running.end(options.terminateSignal),
    freeze: () => signalAll("SIGSTOP"),
    thaw: () => signalAll("SIGCONT"),
    async restart() {
      await kill();
      running = await start();
    },
    async stop() {
      await signalAll("SIGCONT");
      // Unlike SIGKILL, this lets Postgres free its shared memory.
      await running.end("SIGQUIT");
      await running.dispose();
    },
  };
}

export async function dockerAnswers() {
  const sockets = [
    "/var/run/docker.sock",
    join(homedir(), ".docker/run/docker.sock"),
    join(process.env.XDG_RUNTIME_DIR ?? "/run", "docker.sock"),
  ];
  if (!process.env.DOCKER_HOST && !sockets.some(existsSync)) return false;
  const { getContainerRuntimeClient } = await import("testcontainers");
  return getContainerRuntimeClient().then(
    () => true,
    () => false,
  );
}
