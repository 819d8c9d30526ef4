import { posix } from "node:path";
import {
  type AppendResults,
  type Assignment,
  BatonError,
  type ClusterFacts,
  checkArchive,
  decodeEvents,
  type Empty,
  Events,
  type Holding,
  type LogPage,
  limits,
  type Scratch,
  type SecretsWanted,
  type SecretValues,
  Session,
  type TreeRoot,
  version,
} from "@baton/protocol";
import type { Clock } from "@baton/runtime";
import { ticketAllows } from "../auth/tickets.ts";
import { decodeRequest, overLimit } from "../http/bodies.ts";
import { releaseScratch } from "../jobs/retention.ts";
import type { Appender } from "../registry/appender.ts";
import type { Registry } from "../registry/registry.ts";
import type { Transactor } from "../registry/transactor.ts";
import { assignmentOf } from "../session/placement/control.ts";
import { nameSuccessor } from "../session/placement/successor.ts";
import { secretsOfHolder } from "../session/secrets.ts";
import { isHeldBy, type SessionState } from "../session/state.ts";
import { scopeOf } from "../storage/content.ts";
import { packOfSmallTree } from "../storage/small-tree.ts";
import type { Storage } from "../storage/storage.ts";
import { writeAudit } from "../store/audit.ts";
import { maxSeq, readAppends } from "../store/log.ts";
import { openSecrets } from "../store/secrets.ts";
import { readSessions } from "../store/sessions.ts";
import type { Link, LinkHandlers } from "./link.ts";
import type { MembershipParts } from "./membership.ts";
import { died, heartbeat, offerAgents, renewCredential, welcome } from "./membership.ts";
import { snapshotClaim } from "./snapshots.ts";

export interface LinkParts extends MembershipParts {
  link: Link;
  storage: Storage;
  transactor: Transactor;
  registry: Registry;
  appender: Appender;
  clock: Clock;
}

export const notHeld = (): BatonError => new BatonError("not_held", "This node does not hold that session.");
const noHolding = { sessionId: "", epoch: 0 };

async function requireHeld(
  { store }: Pick<LinkParts, "store">,
  nodeId: string,
  sessionId: string,
  epoch?: number,
): Promise<SessionState> {
  const [loaded] = /^\w+$/.test(sessionId) ? await readSessions(store.sql, [sessionId]) : [];
  if (!loaded || !isHeldBy(loaded.session, nodeId, epoch)) throw notHeld();
  return loaded.session;
}

async function readSecrets(
  parts: LinkParts,
  nodeId: string,
  { holding = noHolding, names }: SecretsWanted,
): Promise<SecretValues> {
  const session = await requireHeld(parts, nodeId, holding.sessionId, holding.epoch);
  const userId = session.access.owner;
  const values = await openSecrets(
    parts.store,
    userId,
    secretsOfHolder(session).filter((name) => names.includes(name)),
  );
  const entries = values.map(({ name, owner }) => {
    const detail = `into session ${session.id} on ${session.location.node}${owner === userId ? "" : `, shared by ${owner}`}`;
    return { userId, action: "secret.read", target: name, detail };
  });
  await writeAudit(parts.store.sql, ...entries);
  return { values };
}

function claim({ transactor }: LinkParts, nodeId: string, { sessionId, epoch }: Holding): Promise<Assignment> {
  return transactor.change({
    ids: [sessionId],
    decide(tx) {
      const edit = tx.sessions.get(sessionId);
      if (!edit || !isHeldBy(edit.session, nodeId, epoch)) throw notHeld();
      return assignmentOf(edit, tx);
    },
  });
}

async function warmSuccessor(parts: LinkParts, nodeId: string, sessionId: string): Promise<Empty> {
  await requireHeld(parts, nodeId, sessionId);
  const { successorId, epoch } = await parts.transactor.change({
    ids: [sessionId],
    decide(tx) {
      const edit = tx.sessions.get(sessionId);
      if (!edit || !isHeldBy(edit.session, nodeId)) throw notHeld();
      return { successorId: nameSuccessor(edit, tx.fleet), epoch: edit.session.assignment.epoch };
    },
  });
  const root = successorId && (await parts.storage.trees.root(sessionId, "current"));
  if (!root) return {};
  const { paths } = await parts.storage.carried.of(sessionId);
  const withheldPaths = [...paths].filter((path) => !paths.has(posix.dirname(path)));
  // Fetching ahead only saves time, so a node that doesn't answer is no fault.
  parts.link
    .call(successorId, "prefetch", { sessionId, root, epoch, withheldPaths }, limits.prefetch.everyMs)
    .catch(() => {});
  return {};
}

/** Answers nodes' calls. */
export function linkHandlers(parts: LinkParts): LinkHandlers {
  const { store, appender, registry } = parts;
  return {
    startBoot: (request, nodeId) => welcome(parts, nodeId, request),
    forwardReply: (reply, nodeId) => parts.link.forwardReply(reply, nodeId),
    heartbeat: (request, nodeId) => heartbeat(parts, nodeId, request),
    renewCredential: (_, nodeId) => renewCredential(parts, nodeId),
    claim: (holding, nodeId) => claim(parts, nodeId, holding),
    filesChanged: async ({ sessionId }, nodeId): Promise<Empty> => {
      await registry.filesChanged(sessionId, nodeId);
      return {};
    },
    describe: async (): Promise<ClusterFacts> => ({
      version,
      nowMs: parts.clock.now(),
      model: parts.config.model ?? "",
    }),
    offerAgents: async (offers, nodeId): Promise<Empty> => {
      await offerAgents(parts, nodeId, offers);
      return {};
    },
    died: async ({ boot }, nodeId): Promise<Empty> => {
      await died(parts, nodeId, boot);
      return {};
    },
    append: async ({ appends }, nodeId): Promise<AppendResults> => {
      if (appends.length > limits.maxNodeSlots) throw overLimit(`${limits.maxNodeSlots} appends`);
      // Two bytes make a record, so their number is bounded before they are kept as objects.
      for (const { records } of appends)
        if (records.length > limits.maxRequestParts) decodeRequest(Events, records, limits.maxRecordParts);
      return { results: await Promise.all(appends.map((append) => appender.append(nodeId, append))) };
    },
    readLog: async ({ holding = noHolding, after }, nodeId): Promise<LogPage> => {
      await requireHeld(parts, nodeId, holding.sessionId, holding.epoch);
      const appends = await readAppends(store.sql, holding.sessionId, { after: Math.min(after, maxSeq) });
      return { records: Buffer.concat(appends.map(({ records }) => records)), lastSeq: appends.at(-1)?.lastSeq ?? 0 };
    },
    readSecrets: (request, nodeId) => readSecrets(parts, nodeId, request),
    readRoot: async ({ sessionId, tree }, nodeId): Promise<TreeRoot> => {
      await requireHeld(parts, nodeId, sessionId);
      const root = await parts.storage.trees.root(sessionId, tree);
      // A chunk that can't be read fails only the request that needs it.
      const pack = await packOfSmallTree(parts.storage, scopeOf(sessionId), root ?? "").catch(() => new Uint8Array());
      return { root, pack };
    },
    warmSuccessor: ({ sessionId }, nodeId) => warmSuccessor(parts, nodeId, sessionId),
    releaseScratch: async ({ sessionIds, keepMs }, nodeId): Promise<Scratch> => {
      const ids = sessionIds.filter((id) => /^\w+$/.test(id)).slice(0, limits.maxListPage);
      return { sessionIds: await releaseScratch(parts, nodeId, ids, keepMs), keepMs };
    },

    restoreSnapshot: async (
      { ticket, session = Session.create(), records, epoch, arrivalEpoch },
      nodeId,
    ): Promise<Empty> => {
      if (!ticketAllows(store.identity, ticket, snapshotClaim(nodeId, session.id), parts.clock.now())) {
        throw new BatonError("forbidden", "Nobody asked this node for that snapshot.");
      }
      const archive = { session, records: decodeEvents(records) };
      checkArchive(archive);
      await registry.restore(archive, { nodeId, epoch, arrivalEpoch });
      return {};
    },
  };
}
