import {
  type AppendResults,
  type Assignment,
  BatonError,
  checkArchive,
  type Empty,
  encode,
  fromWireEvents,
  type Holding,
  LinkDefinition,
  type LogPage,
  limits,
  type Method,
  type RequestOf,
  type ResponseOf,
  type Scratch,
  Session,
  type TreePage,
} from "@baton/protocol";
import type { Clock } from "@baton/runtime";
import { ticketAllows } from "../auth/tickets.ts";
import { decodeRequest, overLimit } from "../http/bodies.ts";
import { releaseScratch } from "../jobs/retention.ts";
import type { Appender } from "../registry/appender.ts";
import type { Registry } from "../registry/registry.ts";
import type { Transactor } from "../registry/transactor.ts";
import { assignmentOf } from "../session/placement/control.ts";
import { isHeldBy } from "../session/state.ts";
import { readTree } from "../store/files.ts";
import { maxSeq, readAppends } from "../store/log.ts";
import { readSessions } from "../store/sessions.ts";
import type { MembershipParts } from "./membership.ts";
import { died, heartbeat, hello, renewCredential } from "./membership.ts";
import { snapshotClaim } from "./snapshots.ts";

export interface LinkParts extends MembershipParts {
  transactor: Transactor;
  registry: Registry;
  appender: Appender;
  clock: Clock;
}

type Methods = Omit<(typeof LinkDefinition)["methods"], "enrol">;
export type LinkHandlers = {
  [K in keyof Methods]: (request: RequestOf<Methods[K]>, nodeId: string) => Promise<ResponseOf<Methods[K]>>;
};

const notHeld = (): BatonError => new BatonError("not_held", "This node does not hold that session.");
const noHolding = { sessionId: "", epoch: 0 };

export async function requireHeld(
  { store }: Pick<LinkParts, "store">,
  nodeId: string,
  sessionId: string,
  epoch?: number,
): Promise<void> {
  const [loaded] = /^\w+$/.test(sessionId) ? await readSessions(store.sql, [sessionId]) : [];
  if (!isHeldBy(loaded?.session, nodeId, epoch)) throw notHeld();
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

/** Runs one link call, from bytes to bytes. */
export async function callLink(
  handlers: LinkHandlers,
  name: string,
  nodeId: string,
  body: Uint8Array,
): Promise<Uint8Array> {
  if (!Object.hasOwn(handlers, name))
    throw new BatonError("not_found", `The coordinator has no call ${name.slice(0, 40)}.`);
  const key = name as keyof LinkHandlers;
  const { requestType, responseType }: Method = LinkDefinition.methods[key];
  const maxParts = key === "append" || key === "restoreSnapshot" ? limits.maxTreeRequestParts : limits.maxRequestParts;
  return encode(responseType, await handlers[key](decodeRequest(requestType, body, maxParts) as never, nodeId));
}

/** What a node may ask, by whichever road. */
export function linkHandlers(parts: LinkParts): LinkHandlers {
  const { store, appender, registry } = parts;
  return {
    hello: (request, nodeId) => hello(parts, nodeId, request),
    heartbeat: (request, nodeId) => heartbeat(parts, nodeId, request),
    renewCredential: (_, nodeId) => renewCredential(parts, nodeId),
    claim: (holding, nodeId) => claim(parts, nodeId, holding),
    filesChanged: async ({ sessionId }, nodeId): Promise<Empty> => {
      await registry.filesChanged(sessionId, nodeId);
      return {};
    },
    died: async ({ boot }, nodeId): Promise<Empty> => {
      await died(parts, nodeId, boot);
      return {};
    },
    append: async ({ appends }, nodeId): Promise<AppendResults> => {
      if (appends.length > limits.maxNodeSlots) throw overLimit(`${limits.maxNodeSlots} appends`);
      return { results: await Promise.all(appends.map((append) => appender.append(nodeId, append))) };
    },
    readLog: async ({ holding = noHolding, after }, nodeId): Promise<LogPage> => {
      await requireHeld(parts, nodeId, holding.sessionId, holding.epoch);
      const appends = await readAppends(store.sql, holding.sessionId, { after: Math.min(after, maxSeq) });
      return { records: Buffer.concat(appends.map(({ records }) => records)), lastSeq: appends.at(-1)?.lastSeq ?? 0 };
    },
    readTree: async ({ sessionId, tree }, nodeId): Promise<TreePage> => {
      await requireHeld(parts, nodeId, sessionId);
      return { entries: await readTree(store.sql, sessionId, tree) };
    },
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
      const archive = { session, records: fromWireEvents(records?.events ?? []) };
      checkArchive(archive);
      await registry.restore(archive, { nodeId, epoch, arrivalEpoch });
      return {};
    },
  };
}
