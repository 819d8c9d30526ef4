import type { Config } from "@baton/config";
import { NatsBus } from "@baton/link";
import {
  type AgentOffer,
  BatonError,
  messageOf,
  type NodeKind_Value,
  type NodeProfile,
  nodeCapabilities,
  type PermissionLevel,
  version,
} from "@baton/protocol";
import { systemClock as clock, systemRandom as random } from "@baton/runtime";
import { NodeTools } from "@baton/tools";
import type { Logger } from "pino";
import { NodeAgents } from "./agents/agents.ts";
import { Catalog } from "./agents/catalog.ts";
import { type ConnectOptions, connectLink } from "./link/connect.ts";
import { CoordinatorHttp } from "./link/http.ts";
import { dialNats } from "./link/nats.ts";
import { type NodeIdentity, nextBoot, saveEnrolment } from "./node/enrolment.ts";
import { Guardian } from "./node/guardian/guardian.ts";
import { type RunningNode, startNode } from "./node/node.ts";
import { watchSleep } from "./node/sleep-watcher.ts";
import { NodeRepositories } from "./repository/repositories.ts";
import { Snapshots } from "./snapshots/snapshots.ts";
import { keepClean } from "./workspace/clean-up.ts";
import { FixedHistory } from "./workspace/fixed-history.ts";
import { filesOnDisk } from "./workspace/session-files.ts";
import { Workspaces } from "./workspace/workspaces.ts";

export interface ExecutorOptions {
  home: string;
  config: Config;
  /** If given, it must be the name that the home enrolled under. */
  name?: string;
  kind: NodeKind_Value;
  labels: Record<string, string>;
  slots: number;
  roots: string[];
  maxPermissions: PermissionLevel;
  /** Besides those of the config. */
  deny?: string[];
  /** Other users' sessions run unconfined. */
  trustsGuests?: boolean;
  ephemeral: boolean;
  /** A personal node also takes other users' sessions that name it. */
  shared?: boolean;
  /** The coordinator is on this computer, and sleeps when it does. */
  isBesideCoordinator?: boolean;
  /** In place of the address in the invite. */
  url?: string;
  /** Dial NATS here, instead of through the coordinator. */
  natsUrl?: string;
  guardianPath: string;
  log: Logger;
}

export interface Executor {
  readonly name: string;
  /** Hands every session off, then ends. After `deadlineMs`, running commands are ended instead of awaited. */
  leave(deadlineMs: number): Promise<void>;
  /** Rejects with a `BatonError` if the node is removed or superseded. */
  readonly ended: Promise<void>;
}

function natsDialer(
  identity: NodeIdentity,
  http: CoordinatorHttp,
  { natsUrl, log }: ExecutorOptions,
): ConnectOptions["dial"] {
  return async (credential, renew) => {
    try {
      return new NatsBus(await dialNats({ identity, credential, renew, http, natsUrl, clock }), log);
    } catch (cause) {
      throw new BatonError("unavailable", `Can't reach NATS at ${natsUrl ?? http.url}: ${messageOf(cause)}.`, {
        cause,
      });
    }
  };
}

/** Runs a node on this machine: its real network, processes, disk and clock. */
export async function startExecutor(options: ExecutorOptions): Promise<Executor> {
  const { home, config, kind, labels, slots, roots, maxPermissions, ephemeral, log } = options;
  const identity = nextBoot(home, options.name, clock.now());
  const { name, boot, nodeId } = identity;
  const http = new CoordinatorHttp(options.url ? [options.url] : [identity.url, ...identity.urls], identity);
  const guardian = new Guardian(options.guardianPath, clock, log);
  const { secretEnv, mcpServers, webFetch } = config;
  const tools = new NodeTools({
    batonHome: home,
    roots,
    maxPermissions,
    deny: [...config.agent.deny, ...(options.deny ?? [])],
    sandbox: config.sandbox,
    secretEnv,
    mcpServers,
    isUsersMachine: kind === "local",
    allowHosts: webFetch.allowHosts,
    onBackgroundEnd: (sessionId): void => node.backgroundEnded(sessionId),
    onProcessStart: (group): void => guardian.watch(group),
    onProcessEnd: (group): void => guardian.forget(group),
  });
  const catalog = new Catalog(config, { home, env: process.env });
  const profile: NodeProfile = {
    kind,
    labels,
    slots,
    roots,
    maxPermissions,
    ephemeral,
    shared: options.shared ?? false,
    version,
    capabilities: [...nodeCapabilities],
    os: `${process.platform} ${process.arch}`,
    providers: Object.keys(config.providers),
    model: config.model ?? "",
    agents: await catalog.offers(),
    trustsGuests: options.trustsGuests ?? false,
    hasSandbox: await tools.hasSandbox(),
  };
  guardian.reportTo(http, boot);
  http.onLearn = (): void => {
    const urls = http.urls.toSorted();
    if (urls.join() === identity.urls.join() && http.ca === identity.ca) return;
    Object.assign(identity, { urls, ca: http.ca });
    saveEnrolment(home, identity);
    guardian.reportTo(http, boot);
  };
  const dial = natsDialer(identity, http, options);
  const link = await connectLink({ nodeId, boot, profile, http, dial, clock, random, log }).catch(async (error) => {
    await Promise.all([guardian.close(), http.close(), tools.close()]);
    throw error;
  });

  const workspaces = new Workspaces(home);
  const snapshots = kind === "local" ? new Snapshots(home, config.snapshots.strategy, clock) : undefined;
  await snapshots?.prepare(link.welcome.restoredAtMs);
  const agents = new NodeAgents({ name, home, config, link, catalog, tools, clock });
  const history = new FixedHistory(home, clock);
  const files = filesOnDisk({ home, workspaces, history, link, clock, log });
  const repositories = new NodeRepositories({ name, home, clock, roots, allowHosts: webFetch.allowHosts });
  const node: RunningNode = startNode({
    name,
    boot,
    link,
    tools,
    files,
    repositories,
    agents,
    snapshots,
    clock,
    random,
    log,
  });
  void keepClean({ home, config, clock, link, tools, agents, workspaces, history, closing: node.closing, log });
  const offer = (agents: AgentOffer[]): Promise<unknown> => link.call("offerAgents", { boot, agents }, node.closing);
  void catalog.watch(profile.agents, offer, { clock, signal: node.closing });
  const stopWatching = kind === "local" && !options.isBesideCoordinator ? watchSleep(node, log) : undefined;

  const ended = node.stopped.finally(async () => {
    stopWatching?.();
    await Promise.all([tools.close(), agents.close(), snapshots?.close()]);
    // The guardian reports the end of this boot, as it would a death.
    await Promise.all([guardian.close(), link.close()]);
  });
  await Promise.race([node.ready, ended]);
  return { name, ended, leave: (deadlineMs) => node.leave(deadlineMs).then(() => ended) };
}
