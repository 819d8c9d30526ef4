import { mkdirSync, mkdtempSync, realpathSync, writeFileSync } from "node:fs";
import { rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { type Client, connect, readLogin } from "@baton/client";
import { formatToken, parseToken } from "@baton/protocol";
import { type BatonOptions, runBaton, spawnBaton } from "./baton.ts";
import { eventually } from "./eventually.ts";
import { Member, supervisedBy } from "./members.ts";
import { type Script, type ScriptedModel, startModel, type Wire } from "./model/model.ts";
import { startNats } from "./servers/nats.ts";
import { freePort } from "./servers/ports.ts";
import { createDatabase, startPostgres } from "./servers/postgres.ts";
import { startProxy, type TcpProxy } from "./servers/proxy.ts";
import type { Part } from "./servers/server.ts";

export const secretKey = "a-secret-key-that-only-tests-ever-use";

export interface ClusterOptions {
  /** What the model answers. */
  script?: Script;
  /** The wire format of the default model. */
  wire?: Wire;
  /** Every home's config.yaml. Coordinators also get the scripted model, which nodes reach through the relay. */
  config?: Record<string, unknown>;
  /** Nodes to join, each with its flags for `baton join`. */
  nodes?: Record<string, string[]>;
  /** Whether `baton up` runs its own node, named "local", or the flags for it. By default, when `nodes` is absent. */
  localNode?: boolean | string[];
  /** They are named "coordinator", "coordinator-2" and so on. More than one implies `externalNats`. */
  coordinators?: number;
  /** Uses the embedded Postgres, which takes seconds to create, instead of a database on the shared server. */
  embedded?: boolean;
  /** Uses a Postgres server of its own, so that "postgres" can be broken. */
  privatePostgres?: boolean;
  /** Uses a NATS server that stays down when killed. Coordinators can then be cut off from it and from Postgres. */
  externalNats?: boolean;
  /** Leaves out the proxies that `cutOff` needs, for measurements. */
  direct?: boolean;
  /** Added to every process's environment. */
  env?: NodeJS.ProcessEnv;
}

type CommandOptions = Partial<BatonOptions>;

/** Starts the built `baton` command as real processes, in temporary homes, on free ports. */
export async function startCluster(options: ClusterOptions = {}): Promise<Cluster> {
  const cluster = new Cluster(options, await startModel(options.script, { wire: options.wire }));
  try {
    await cluster.start();
    return cluster;
  } catch (error) {
    await cluster.stop();
    throw error;
  }
}

export class Cluster {
  /** Holds the homes, and goes with the cluster. */
  readonly root = realpathSync(mkdtempSync(join(tmpdir(), "baton-test-")));
  /** Of each coordinator. */
  readonly urls: string[] = [];
  /** Empty when the database is embedded. */
  databaseUrl = "";
  #client?: Client;
  readonly #parts = new Map<string, Part>();
  readonly #proxies = new Map<string, TcpProxy[]>();
  readonly #cleanups: (() => unknown)[] = [];

  constructor(
    readonly options: ClusterOptions,
    readonly model: ScriptedModel,
  ) {}

  get url() {
    return this.urls[0] as string;
  }

  /** An operator's token. */
  get token() {
    return readLogin(this.homeOf("coordinator")) as string;
  }

  get client() {
    this.#client ??= connect({ token: this.token });
    return this.#client;
  }

  async start() {
    const { nodes, localNode = !nodes, coordinators = 1, embedded, privatePostgres, externalNats } = this.options;
    if (!embedded) {
      const own = privatePostgres ? await startPostgres() : undefined;
      if (own) this.#parts.set("postgres", own);
      this.databaseUrl = this.#own(own ?? (await createDatabase())).url;
    }
    const natsUrl = externalNats || coordinators > 1 ? await this.#startNats() : undefined;
    const nodeFlags = localNode ? ["--name", "local", ...(localNode === true ? [] : localNode)] : ["--no-node"];
    const up = await this.#startCoordinator("coordinator", nodeFlags, natsUrl);
    if (embedded) this.#parts.set("postgres", supervisedBy(up, "postgres"));
    if (!natsUrl) this.#parts.set("nats", supervisedBy(up, "nats"));
    if (localNode) this.#parts.set("local", supervisedBy(up, "node"));
    for (let n = 2; n <= coordinators; n++) await this.#startCoordinator(`coordinator-${n}`, ["--no-node"], natsUrl);
    await Promise.all(Object.entries(nodes ?? {}).map(([name, flags]) => this.join(name, flags)));
  }

  /** The home of a node or coordinator. Any other name gives an empty one, like a new machine's. */
  homeOf(name: string) {
    return join(this.root, "homes", name === "local" ? "coordinator" : name);
  }

  /** A new, empty directory. */
  directory() {
    return mkdtempSync(join(this.root, "dir-"));
  }

  /** Runs a command to its end, by default in the first coordinator's home. */
  baton(args: string[], options: CommandOptions & { input?: string | Buffer } = {}) {
    return runBaton(args, { ...options, ...this.#commandOptions(options) });
  }

  /** Starts a command that keeps running. It is ended with the cluster. */
  spawn(args: string[], options: CommandOptions = {}) {
    const running = spawnBaton(args, this.#commandOptions(options));
    this.#cleanups.push(() => running.dispose());
    return running;
  }

  /** Joins a node in a home of its own, and waits until the cluster lists it online. */
  async join(name: string, flags: string[] = [], options: { env?: NodeJS.ProcessEnv; by?: Client } = {}) {
    const invite = parseToken((await (options.by ?? this.client).api.nodes.invite({})).token);
    const url = await this.#route(name, this.urls);
    const args = ["join", formatToken({ ...invite, url }), "--name", name, ...flags];
    await this.#startMember(name, args, this.options.config, options.env);
    await eventually(async () => {
      const { nodes } = await this.client.api.nodes.list({});
      return nodes.some((node) => node.name === name && node.state === "online");
    });
  }

  /** The current process of a coordinator or joined node, for its output and exit status. */
  process(name: string) {
    const part = this.#part(name);
    if (!(part instanceof Member)) throw new Error(`${name} is neither a coordinator nor a joined node`);
    return part.running;
  }

  /** Of "postgres" or "nats", for measurements. */
  pidOf(name: string) {
    const pid = this.#part(name).pid?.();
    if (!pid) throw new Error(`${name} runs in a container, where its CPU time can't be read`);
    return pid;
  }

  // Each takes the name of a node or a coordinator, "nats" or "postgres".
  kill = (name: string) => this.#part(name).kill();
  terminate = (name: string) => this.#part(name).terminate();
  freeze = (name: string) => this.#part(name).freeze();
  thaw = (name: string) => this.#part(name).thaw();
  restart = (name: string) => this.#part(name).restart();

  /** Silences a node's link to the coordinators, or a coordinator's links to Postgres and an external NATS. */
  async cutOff(name: string) {
    for (const proxy of this.proxiesOf(name)) proxy.cutOff();
  }

  async heal(name: string) {
    for (const proxy of this.proxiesOf(name)) proxy.heal();
  }

  /** A node's one link, or a coordinator's two: to NATS, then to Postgres. */
  proxiesOf(name: string) {
    const proxies = this.#proxies.get(name);
    if (!proxies) throw new Error(`"${name}" has no proxy to cut. See ClusterOptions.`);
    return proxies;
  }

  /** Ends every process and removes every file. Fails if the model was ever sent a history that it refused. */
  async stop() {
    this.#client?.close();
    for (const proxy of [...this.#proxies.values()].flat()) proxy.heal();
    // Last started, first stopped: a guardian reports its node's death and ends while a coordinator still listens.
    for (const cleanup of this.#cleanups.splice(0).reverse()) await cleanup();
    await this.model.close();
    await rm(this.root, { recursive: true, force: true, maxRetries: 5 });
    if (this.model.refusals.length > 0) throw new Error(`The model refused:\n${this.model.refusals.join("\n")}`);
  }

  async #startNats() {
    const nats = await startNats(async ({ listen, dataDir }) => {
      const flags = ["--database-url", this.databaseUrl, "--listen", listen, "--data-dir", dataDir];
      const { code, stdout, stderr } = await this.baton(["nats-config", ...flags]);
      if (code !== 0) throw new Error(stderr);
      return stdout;
    });
    this.#parts.set("nats", nats);
    return this.#own(nats).url;
  }

  async #startCoordinator(name: string, flags: string[], natsUrl?: string) {
    const port = await freePort();
    this.urls.push(`http://127.0.0.1:${port}`);
    const args = ["up", "--port", String(port), ...flags];
    if (natsUrl) args.push("--nats-url", await this.#route(name, [natsUrl]));
    if (this.databaseUrl) {
      args.push("--database-url", natsUrl ? await this.#route(name, [this.databaseUrl]) : this.databaseUrl);
    }
    const { config = {} } = this.options;
    const providers = { ...this.model.config.providers, ...(config.providers as object) };
    return this.#startMember(name, args, { ...this.model.config, ...config, providers });
  }

  async #startMember(name: string, args: string[], config = {}, env?: NodeJS.ProcessEnv) {
    const home = this.homeOf(name);
    mkdirSync(home, { recursive: true });
    writeFileSync(join(home, "config.yaml"), JSON.stringify(config, null, 2));
    const member = this.#own(new Member(args, this.#commandOptions({ home, name, env })));
    this.#parts.set(name, member);
    await member.ready();
    return member;
  }

  /** The URL by which `name` reaches `targets`. */
  async #route(name: string, targets: string[]) {
    if (this.options.direct) return targets[0] as string;
    const proxy = this.#own(await startProxy(targets));
    this.#proxies.set(name, [...(this.#proxies.get(name) ?? []), proxy]);
    return proxy.url;
  }

  #commandOptions({ home = this.homeOf("coordinator"), cwd = this.root, env, name }: CommandOptions) {
    return { home, cwd, name, env: { BATON_SECRET_KEY: secretKey, ...this.options.env, ...env } };
  }

  #own<T extends { stop(): unknown }>(resource: T) {
    this.#cleanups.push(() => resource.stop());
    return resource;
  }

  #part(name: string) {
    const part = this.#parts.get(name);
    if (!part) throw new Error(`No "${name}" to break among: ${[...this.#parts.keys()]}. See ClusterOptions.`);
    return part;
  }
}
