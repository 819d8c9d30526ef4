import { type BatonOptions, spawnBaton } from "./baton.ts";
import { type Running, signalIfAlive } from "./processes.ts";
import type { Part } from "./servers/server.ts";

/** A `baton up` or `baton join` process. Faults hit that process alone, and its children are left to cope. */
export class Member implements Part {
  running: Running;
  readonly #earlier: Running[] = [];

  constructor(
    readonly args: string[],
    readonly options: BatonOptions,
  ) {
    this.running = spawnBaton(args, options);
  }

  async ready() {
    await this.running.waitFor(this.args[0] === "up" ? "Press Ctrl-C to stop" : /^Node \S+ is running/m);
  }

  kill = () => this.running.end("SIGKILL");
  terminate = () => this.running.end("SIGTERM");
  freeze = async () => this.running.signal("SIGSTOP");
  thaw = async () => this.running.signal("SIGCONT");

  async restart() {
    await this.kill();
    this.#earlier.push(this.running);
    this.running = spawnBaton(this.args, this.options);
    await this.ready();
  }

  async stop() {
    await Promise.all([this.running, ...this.#earlier].map((running) => running.dispose()));
  }
}

/** A child of `baton up`, found through its log. `up` starts it again by itself whenever it ends. */
export function supervisedBy(up: Member, part: "nats" | "postgres" | "node"): Part {
  const started = new RegExp(`"part":"${part}","childPid":(\\d+),"msg":"started"`, "g");
  const latestPid = () => Number([...up.running.output.matchAll(started)].at(-1)?.[1]);
  const signal = async (name: NodeJS.Signals) => signalIfAlive(latestPid(), name);
  const end = async (name: NodeJS.Signals) => {
    const from = up.running.output.length;
    await signal(name);
    await up.running.waitFor(new RegExp(`"part":"${part}".*"msg":"ended`), from);
  };
  return {
    pid: latestPid,
    kill: () => end("SIGKILL"),
    terminate: () => end("SIGTERM"),
    freeze: () => signal("SIGSTOP"),
    thaw: () => signal("SIGCONT"),
    async restart() {
      const from = up.running.output.length;
      await signal("SIGKILL");
      await up.running.waitFor(new RegExp(started.source), from);
    },
  };
}
