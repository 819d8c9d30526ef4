import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { type Client, connect, readLogin } from "@baton/client";
import { configPath } from "@baton/config/home";
import { pino } from "pino";
import { nodeRuns } from "../stack/announcements.ts";
import { distPath } from "../stack/paths.ts";
import { type Program, Run } from "../stack/supervise.ts";

const stopMs = 5000;

/** Real `baton up` and `baton join` processes, each in a temporary home. None outlives this process. */
export class ThrowawayCluster {
  readonly root = mkdtempSync(join(tmpdir(), "baton-demo-"));
  readonly #runs = new Map<string, Run>();
  #isStopped = false;

  constructor() {
    process.once("exit", () => {
      for (const run of this.#runs.values()) run.kill();
      rmSync(this.root, { recursive: true, force: true, maxRetries: 10 });
    });
  }

  homeOf(name: string): string {
    return join(this.root, name);
  }

  async startCoordinator(config: object): Promise<Client> {
    this.#configure("coordinator", config);
    await this.#start("coordinator", { part: "coordinator", ready: /^Press Ctrl-C/ }, [
      "up",
      "--no-node",
      "--port",
      "0",
    ]);
    return connect({ token: readLogin(this.homeOf("coordinator")) });
  }

  async join(name: string, kind: string, invite: string, config: object): Promise<void> {
    this.#configure(name, config);
    const args = ["join", "--name", name, "--kind", kind, "--drain-timeout", "0"];
    await this.#start(name, { part: "node", ready: nodeRuns.pattern }, args, { BATON_JOIN_TOKEN: invite });
  }

  /** Kills the node and deletes its home, as if the machine were lost. */
  destroy(name: string): void {
    this.#runs.get(name)?.kill();
    rmSync(this.homeOf(name), { recursive: true, force: true, maxRetries: 10 });
  }

  /** Stops the nodes first, so that they can tell the coordinator that they are leaving. */
  async stop(): Promise<void> {
    this.#isStopped = true;
    const [coordinator, ...nodes] = this.#runs.values();
    await Promise.all(nodes.map((node) => node.stop(stopMs)));
    await coordinator?.stop(stopMs);
  }

  #configure(name: string, config: object): void {
    mkdirSync(this.homeOf(name));
    writeFileSync(configPath(this.homeOf(name)), JSON.stringify(config));
  }

  async #start(name: string, program: Pick<Program, "part" | "ready">, args: string[], extra = {}): Promise<void> {
    if (this.#isStopped) throw new Error("The demo was stopped.");
    // Nothing of the user's own cluster, providers or collector applies here.
    const unrelated = /^(BATON_(?!NATS_MIRROR)|OTEL_)|_API_KEY$/;
    const env = {
      ...Object.fromEntries(Object.entries(process.env).filter(([key]) => !unrelated.test(key))),
      ...extra,
      BATON_HOME: this.homeOf(name),
      PATH: `${dirname(process.execPath)}${delimiter}${process.env.PATH}`,
    };
    const command = [process.execPath, distPath("../bin/baton.js"), ...args];
    const run = new Run({ ...program, command, env, stopMs }, pino({ enabled: false }));
    this.#runs.set(name, run);
    await run.ready;
  }
}
