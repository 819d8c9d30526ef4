import { setMaxListeners } from "node:events";
import type { Config } from "@baton/config";
import {
  BatonError,
  hasCode,
  messageOf,
  type NodeKind_Value,
  NodeNotices,
  type NodeProfile,
  nodeCapabilities,
  type PermissionLevel,
  subjects,
  version,
  type Welcome,
} from "@baton/protocol";
import { systemClock, systemRandom } from "@baton/runtime";
import { NodeTools } from "@baton/tools";
import pTimeout from "p-timeout";
import type { Logger } from "pino";
import { nodeAgents } from "./agents/agents.ts";
import { Appends } from "./link/appends.ts";
import { keepCredential } from "./link/credential.ts";
import { Heartbeat, type Report } from "./link/heartbeat.ts";
import { CoordinatorHttp } from "./link/http.ts";
import { callByHttp, Link, persist } from "./link/link.ts";
import { LivePublisher } from "./link/live.ts";
import { dialNats } from "./link/nats.ts";
import { RelayRoad } from "./link/relay.ts";
import { type NodeIdentity, readEnrolment, saveEnrolment } from "./node/enrolment.ts";
import { Guardian } from "./node/guardian/guardian.ts";
import type { Node } from "./node/node.ts";
import { HistoryCache } from "./runner/history-cache.ts";
import { offerSnapshot } from "./runner/offer-snapshot.ts";
import { Runners } from "./runner/runners.ts";
import { Snapshots } from "./snapshots/snapshots.ts";
import { keepClean } from "./workspace/clean-up.ts";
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
  ephemeral: boolean;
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

/** After the deadline: time for commands to die, and for the last checkpoints. */
const lastWordsMs = 10_000;

function beginBoot({ home, name }: ExecutorOptions): NodeIdentity {
  const enrolled = readEnrolment(home);
  if (!enrolled)
    throw new BatonError("invalid", "This home has no node. Get a command to paste from `baton node invite`.");
  if (name !== undefined && name !== enrolled.name) {
    const message = `This home's node is named ${enrolled.name}. For another name, remove that node and join with a new invite.`;
    throw new BatonError("invalid", message);
  }
  const identity = { ...enrolled, boot: Math.max(enrolled.boot + 1, Date.now()) };
  saveEnrolment(home, identity);
  return identity;
}

/** Waits for the cluster for as long as it takes: a node may well start before its coordinator. */
async function join(
  identity: NodeIdentity,
  profile: NodeProfile,
  http: CoordinatorHttp,
  options: ExecutorOptions,
  signal: AbortSignal,
): Promise<[Welcome, Link]> {
  return persist(async (failures) => {
    try {
      const welcome = await callByHttp(http, "hello", { boot: identity.boot, profile }, 10_000);
      http.learn(welcome.coordinatorUrls);
      const credential = keepCredential(welcome, http);
      const nats = await dialNats(identity, credential.jwt, http, options.natsUrl).catch((cause) => {
        throw new BatonError(
          "unavailable",
          `Can't reach NATS at ${options.natsUrl ?? http.url}: ${messageOf(cause)}.`,
          { cause },
        );
      });
      void credential.renewFor(nats);
      return [welcome, new Link(identity.nodeId, nats, http)];
    } catch (error) {
      if (failures === 3 && hasCode(error, "unavailable")) options.log.warn(`${error.message} Still trying.`);
      if (!hasCode(error, "unauthenticated")) throw error;
      throw new BatonError(
        "unauthenticated",
        `The cluster at ${http.url} doesn't know this node. Join it with a new invite.`,
      );
    }
  }, signal);
}

export async function startExecutor(options: ExecutorOptions): Promise<Executor> {
  const { home, config, kind, labels, slots, roots, maxPermissions, ephemeral, log } = options;
  const identity = beginBoot(options);
  const { name, boot, nodeId } = identity;
  const http = new CoordinatorHttp(options.url ? [options.url] : [identity.url, ...identity.urls], identity);
  const guardian = new Guardian(options.guardianPath, log);
  const { secretEnv, mcpServers, webFetch } = config;
  const tools = new NodeTools({
    batonHome: home,
    roots,
    maxPermissions,
    secretEnv,
    mcpServers,
    allowHosts: webFetch.allowHosts,
    onBackgroundEnd: (sessionId): void => runners.backgroundEnded(sessionId),
    onProcessStart: (group): void => guardian.watch(group),
    onProcessEnd: (group): void => guardian.forget(group),
  });
  const closing = new AbortController();
  setMaxListeners(0, closing.signal);
  const profile: NodeProfile = {
    kind,
    labels,
    slots,
    roots,
    maxPermissions,
    ephemeral,
    version,
    capabilities: [...nodeCapabilities],
    os: `${process.platform} ${process.arch}`,
    providers: Object.keys(config.providers),
    model: config.model ?? "",
    agents: [],
    hasSandbox: await tools.hasSandbox(),
  };
  guardian.reportTo(http, boot);
  const [welcome, link] = await join(identity, profile, http, options, closing.signal).catch(async (error) => {
    await Promise.all([guardian.close(), http.close(), tools.close()]);
    throw error;
  });

  const relay = new RelayRoad(http, welcome.leaseMs, log);
  const workspaces = new Workspaces(home);
  const node: Node = {
    name,
    home,
    boot,
    config,
    log,
    link,
    tools,
    closing: closing.signal,
    relay,
    isCutOff: (): boolean => !heartbeat.leaseIsGood,
    appends: new Appends(link),
    live: new LivePublisher(link),
    histories: new HistoryCache(systemClock),
    clock: systemClock,
    random: systemRandom,
    agents: nodeAgents({ home, config, http, relay }),
    files: filesOnDisk(home, workspaces, link),
    workspaces,
    snapshots: kind === "local" ? new Snapshots(home, config.snapshots.strategy) : undefined,
    confirmLease: (signal) => heartbeat.confirmLease(signal),
  };
  await node.snapshots?.keepFromBefore(welcome.restoredAtMs);
  void keepClean(node);
  const runners = new Runners(node);
  let leaving = false;
  const heartbeat = new Heartbeat({
    link,
    boot,
    welcome,
    log,
    report: (): Report => ({ present: runners.present, purged: runners.takePurged(), leaving }),
    onEnd: (reason): void => closing.abort(reason),
    reconcile(reply): void {
      runners.reconcile(reply);
      const urls = http.urls.toSorted();
      if (urls.join() === identity.urls.join()) return;
      identity.urls = urls;
      saveEnrolment(home, identity);
      guardian.reportTo(http, boot);
    },
  });

  link.nats.subscribe(subjects.notices(nodeId), {
    callback(error, message): void {
      if (error) return;
      const notices = NodeNotices.decode(message.data);
      runners.hear(notices);
      if (notices.reconcile) heartbeat.beat();
    },
  });
  link.nats.subscribe(subjects.snapshotWanted(nodeId), {
    callback(error, message): void {
      if (!error)
        void offerSnapshot(node, runners, message.data).then((answer) => link.publish(message.reply ?? "", answer));
    },
  });

  const stopped = new Promise((resolve) => closing.signal.addEventListener("abort", resolve));
  const ended = stopped.then(async () => {
    heartbeat.stop();
    runners.abandonAll();
    await Promise.all([tools.close(), node.snapshots?.close()]);
    // The guardian reports the end of this boot, as it would a death.
    await Promise.all([guardian.close(), link.close(), node.relay.close(), http.close()]);
    if (closing.signal.reason instanceof BatonError) throw closing.signal.reason;
  });
  await heartbeat.confirmLease(closing.signal).catch(() => ended);

  async function leave(deadlineMs: number): Promise<void> {
    leaving = true;
    const handedOff = heartbeat.exchanged(closing.signal).then(() => runners.idle());
    const within = (milliseconds: number): Promise<unknown> =>
      pTimeout(Promise.race([handedOff.catch(() => {}), stopped]), {
        milliseconds: Math.max(milliseconds, 1),
        message: false,
      });
    await within(deadlineMs);
    runners.hurryAll();
    await within(lastWordsMs);
    closing.abort();
    await ended;
  }
  return { name, ended, leave };
}
