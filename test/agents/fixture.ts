import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { afterAll, beforeAll, beforeEach, expect } from "vitest";
import { type Cluster, startCluster } from "../support/cluster.ts";
import type { FullStep } from "../support/model/model.ts";
import { startGeminiModel } from "./gemini-model.ts";
import { type AgentName, installHome } from "./installed.ts";
import { type Call, profiles } from "./profiles.ts";

interface Failure {
  status: number;
  text: string;
}

/** Every login of every user begins with this. */
export const canary = "canary-7f3a9c";

export function writeFiles(root: string, files: Record<string, string | object>) {
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), typeof content === "string" ? content : JSON.stringify(content));
  }
}

/** A cluster with the nodes "laptop" and "server". Each has the agent, and a user of its own who is logged in to it. */
export class Fixture {
  cluster!: Cluster;
  /** The agent's requests for its conversation, leaving out those for titles and the like. */
  requests: { body: string; key: string; atMs: number }[] = [];
  #calls: (Call | Failure)[] = [];
  #gemini?: Awaited<ReturnType<typeof startGeminiModel>>;

  constructor(
    readonly agent: AgentName,
    nodes = ["laptop", "server"],
  ) {
    beforeAll(() => this.#start(nodes));
    beforeEach(() => {
      this.requests = [];
      this.#calls = [];
    });
    afterAll(() => {
      this.#gemini?.close();
      return this.cluster.stop();
    });
  }

  get profile() {
    return profiles[this.agent];
  }

  /** The last thing that the model was sent. */
  get seen() {
    return this.requests.at(-1)?.body ?? "";
  }

  /** The model makes these calls, one a reply, and then says "All done." A failure lasts. */
  willCall(...calls: (string | Call | Failure)[]) {
    this.#calls = calls.map((call) => (typeof call === "string" ? this.profile.command(call) : call));
  }

  userOf(node: string) {
    return join(this.cluster.root, "users", node);
  }

  envOf(node: string) {
    return { HOME: this.userOf(node), GOOGLE_GEMINI_BASE_URL: this.#gemini?.url };
  }

  /** Runs a command as the laptop's user. */
  baton(args: string[], cwd?: string) {
    const env = { ...this.envOf("laptop"), BATON_TOKEN: this.cluster.token };
    return this.cluster.baton(args, { home: this.cluster.homeOf("laptop"), cwd, env });
  }

  /** With `key`, the user has no stored login. */
  async addNode(name: string, { key, env }: { key?: string; env?: NodeJS.ProcessEnv } = {}) {
    const { cluster, profile } = this;
    const lampServer = [
      process.execPath,
      join(import.meta.dirname, "lamp-server.js"),
      join(this.userOf(name), "lamp.txt"),
    ];
    const files = profile.home({ secret: `${canary}-${name}`, modelUrl: cluster.model.url, lampServer });
    if (key !== undefined) delete files[profile.key.replaces];
    writeFiles(this.userOf(name), files);
    mkdirSync(join(cluster.homeOf(name), "agents"), { recursive: true });
    symlinkSync(join(installHome, "agents/programs"), join(cluster.homeOf(name), "agents/programs"));
    await cluster.join(name, ["--max-permissions", "full"], {
      env: { ...this.envOf(name), ...env, [profile.key.variable]: key },
    });
  }

  /** All that the cluster keeps of a session, which is also what a backup holds. */
  async storedOf(id: string) {
    const { client } = this.cluster;
    const trees = await Promise.all(["agent", "current"].map((name) => client.tree(id, name)));
    const hashes = trees.flatMap((tree) => [...tree.values()].flatMap(({ chunks }) => chunks));
    expect(trees[0]?.size).toBeGreaterThan(1);
    const blobs = await client.blobs(id).get([...new Set(hashes)]);
    return JSON.stringify(await client.archive(id)) + Buffer.concat(blobs).toString("latin1");
  }

  #answer(body: string, key: string): FullStep {
    const { model = "test" } = JSON.parse(body);
    if (model === "spare") return { text: "The spare is here." };
    if (model !== "test" || !body.includes(`"name":"${this.profile.command("").name}"`)) return { text: "A title" };
    this.requests.push({ body, key, atMs: performance.now() });
    const [call] = this.#calls;
    if (call && "status" in call) return call;
    this.#calls.shift();
    return call ? { calls: [{ ...call, id: `call_${crypto.randomUUID().slice(0, 8)}` }] } : { text: "All done." };
  }

  async #start(nodes: string[]) {
    this.#gemini = await startGeminiModel((body, key) => this.#answer(body, key));
    this.cluster = await startCluster({
      embedded: true,
      nodes: {},
      script: ({ body, headers }) =>
        this.#answer(JSON.stringify(body), `${headers["x-api-key"] ?? headers.authorization}`),
    });
    await Promise.all(nodes.map((name) => this.addNode(name)));
  }
}
