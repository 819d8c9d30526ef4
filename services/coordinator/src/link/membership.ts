import type { Config } from "@baton/config";
import {
  type AgentOffers,
  BatonError,
  type CaChange,
  coordinatorCapabilities,
  type Enrolment,
  type EnrolRequest,
  type HeartbeatReply,
  type HeartbeatRequest,
  type Holding,
  limits,
  linkProtocol,
  type NatsCredential,
  NodeProfile,
  type StartBootRequest,
  subjects,
  version,
  type Welcome,
} from "@baton/protocol";
import type { Clock } from "@baton/runtime";
import { compare, validate } from "compare-versions";
import type { Logger } from "pino";
import type { Address } from "../address.ts";
import { type Authenticator, removedMessage } from "../auth/authenticator.ts";
import type { Dispatcher } from "../registry/dispatcher.ts";
import { checkLabels, checkName, checkPermissions, checkWhole, invalid } from "../session/checks.ts";
import { readNodeFacts, renewLease } from "../store/leases.ts";
import { endBoot, enrolNode, readCoordinators, readNatsKey, removeNode, setAgents, startBoot } from "../store/nodes.ts";
import type { Store } from "../store/store.ts";
import { nodeTooOld } from "./link.ts";
import type { ClusterBus } from "./nats.ts";

export interface MembershipParts {
  store: Store;
  bus: ClusterBus;
  config: Config;
  address: Address;
  authenticator: Authenticator;
  dispatcher: Dispatcher;
  clock: Clock;
  log: Logger;
  /** This coordinator's id. */
  id: string;
}

export function enrol(
  { store, authenticator }: MembershipParts,
  invite: string,
  request: EnrolRequest,
): Promise<Enrolment> {
  if (!/^[\p{L}\p{N}][\p{L}\p{M}\p{N}._-]{0,62}$/u.test(request.name)) {
    throw invalid("A node's name has up to 63 letters, digits, dots, dashes and underscores. Pass one with --name.");
  }
  if (!/^U[A-Z2-7]{55}$/.test(request.natsPublicKey) || request.secret.length < 32)
    throw invalid("The node's keys are malformed.");
  return authenticator.throttle.attempt(invite, () => enrolNode(store, invite, request));
}

function caChangeOf({ identity: { ca } }: Store): CaChange | undefined {
  return ca?.former && { current: ca.cert, former: ca.former.map(({ cert }) => cert) };
}

export async function welcome(
  parts: MembershipParts,
  nodeId: string,
  { boot, profile = NodeProfile.create() }: StartBootRequest,
): Promise<Welcome> {
  const { store, config } = parts;
  if (validate(profile.version) && compare(profile.version, version, ">")) {
    const message = `This node runs Baton ${profile.version}, and the coordinator ${version}. Upgrade the coordinators first.`;
    throw new BatonError("conflict", message);
  }
  if (!profile.capabilities.includes(linkProtocol)) throw new BatonError("conflict", nodeTooOld);
  checkWhole("A boot's number", boot);
  checkWhole("A node's slots", profile.slots, limits.maxNodeSlots);
  checkLabels(profile.labels);
  const { model, os, roots, providers, capabilities } = profile;
  const texts = [
    profile.version,
    model,
    os,
    ...roots,
    ...providers,
    ...profile.agents.map(({ name }) => name),
    ...capabilities,
  ];
  checkName("A node's profile", texts.join(" "), 50_000);
  checkPermissions(profile.maxPermissions);
  const node = await startBoot(store, nodeId, { boot, profile });
  if (!node)
    throw new BatonError("conflict", "A later start of this node has taken over. Is its home in use on two machines?");
  await parts.dispatcher.nodeChanged(nodeId);
  const { leaseMs, nodeCredentialMs: natsJwtLifeMs } = config.cluster;
  const natsJwt = await parts.bus.credentialFor(nodeId, node.natsPublicKey, parts.clock.now() + natsJwtLifeMs);
  parts.log.info({ node: node.name, nodeId }, "A node has started");
  return {
    name: node.name,
    owner: node.owner,
    capabilities: [...coordinatorCapabilities],
    natsJwt,
    natsJwtLifeMs,
    caChange: caChangeOf(store),
    restoredAtMs: store.identity.restoredAtMs ?? 0,
    leaseMs,
    echo: node.seenAtMs,
    coordinatorUrls: (await readCoordinators(store.sql)).map((row) => row.url),
  };
}

export async function offerAgents(parts: MembershipParts, nodeId: string, offers: AgentOffers): Promise<void> {
  checkWhole("A boot's number", offers.boot);
  checkName("A node's agents", offers.agents.map(({ name }) => name).join(" "), 50_000);
  await setAgents(parts.store, nodeId, offers);
  await parts.dispatcher.nodeChanged(nodeId);
}

export async function renewCredential(
  { store, bus, config, clock }: MembershipParts,
  nodeId: string,
): Promise<NatsCredential> {
  const key = await readNatsKey(store, nodeId);
  if (!key) throw new BatonError("forbidden", removedMessage);
  const lifeMs = config.cluster.nodeCredentialMs;
  return { jwt: await bus.credentialFor(nodeId, key, clock.now() + lifeMs), lifeMs, caChange: caChangeOf(store) };
}

export async function died(parts: MembershipParts, nodeId: string, boot: number): Promise<void> {
  const node = await endBoot(parts.store, nodeId, boot);
  if (node?.profile.ephemeral) await remove(parts, nodeId);
  else await parts.dispatcher.nodeChanged(nodeId);
}

export type RevocationParts = Pick<MembershipParts, "bus" | "authenticator">;

/** Has every coordinator check its callers' credentials again. */
export async function announceRevocation({ bus, authenticator }: RevocationParts): Promise<void> {
  bus.publish(subjects.revocations);
  await authenticator.forget();
}

export async function remove(parts: MembershipParts, nodeId: string): Promise<void> {
  await removeNode(parts.store, nodeId, parts.config.cluster.nodeCredentialMs);
  await Promise.all([
    parts.dispatcher.nodeChanged(nodeId),
    announceRevocation(parts),
    // If NATS is down it learns when it returns, and the database already refuses the node.
    parts.bus.supplyAccount().catch((err) => parts.log.warn({ err }, "NATS has not been told of the removal yet")),
  ]);
}

export async function heartbeat(
  parts: MembershipParts,
  nodeId: string,
  request: HeartbeatRequest,
): Promise<HeartbeatReply> {
  // The node was already running when its cluster was upgraded. At `forbidden` it prints the message and exits.
  if (request.protocol !== linkProtocol) throw new BatonError("forbidden", nodeTooOld);
  const { store, id: coordinatorId } = parts;
  const { leaseMs } = parts.config.cluster;
  const beat = { ...request, nodeId, leaseMs };
  let renewed = await renewLease(store, beat, false);
  if (!renewed && (await renewLease(store, beat, true))) {
    renewed = true;
    parts.dispatcher.nodeChanged(nodeId).catch((err) => parts.log.warn({ err }, "Placement failed"));
  }

  // The node goes once it holds nothing that should leave, so this reply must say what it has yet to hand off.
  if (renewed && (request.leaving || request.sleeping)) await parts.dispatcher.nodeChanged(nodeId);

  const { node, held, present, purge, coordinatorUrls } = await readNodeFacts(
    store,
    nodeId,
    request.present.map(({ sessionId }) => sessionId),
    request.purged,
  );
  const reply = {
    url: parts.address.url,
    coordinatorId,
    coordinatorUrls,
    leaseMs,
    echo: node?.nowMs ?? 0,
    held: [],
    ended: [],
    lost: [],
    purge: [],
  };
  if (!node || node.standing === "removed") return { ...reply, outcome: "removed" };
  if (node.boot === 0) return { ...reply, outcome: "restored" };
  if (node.boot !== request.boot || node.standing === "dead") return { ...reply, outcome: "superseded" };

  const sessions = new Map(present.map((session) => [session.id, session]));
  const hasPassed = ({ sessionId, epoch }: Holding): boolean =>
    (sessions.get(sessionId)?.epoch ?? Number.POSITIVE_INFINITY) > epoch;
  const ended = request.present.filter(hasPassed);
  const lost = ended.filter(({ sessionId }) => sessions.get(sessionId)?.node !== node.name);
  return { ...reply, outcome: renewed ? "renewed" : "stale", held, ended, lost, purge };
}
