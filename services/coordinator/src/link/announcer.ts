import {
  Commits,
  type Commits_Commit,
  decodeLog,
  encode,
  limits,
  NodeNotices,
  packBySize,
  subjects,
} from "@baton/protocol";
import { type Committed, type Feeds, newsOf } from "../feeds/feeds.ts";
import type { Chunk, SessionEdit } from "../session/edit.ts";
import { assignmentOf, controlOf } from "../session/placement/control.ts";
import { holderOf } from "../session/state.ts";
import type { Transaction } from "../session/transaction.ts";
import type { Wire } from "./wire.ts";

/** Encodings of one message type can be concatenated, so a batch is its parts, packed under NATS's limit. */
function publishAll(wire: Wire, subject: string, parts: readonly Uint8Array[]): void {
  for (const batch of packBySize(parts, (part) => part.length, limits.maxNatsPayloadBytes)) {
    wire.publish(subject, Buffer.concat(batch));
  }
}

const fits = (part: Uint8Array): boolean => part.length <= limits.maxNatsPayloadBytes;
const notice = (notices: Partial<NodeNotices>): Uint8Array =>
  encode(NodeNotices, { assignments: [], controls: [], resendLive: [], reconcile: false, ...notices });
const reconcile = notice({ reconcile: true });

function encodeCommit({ sessionId, head, bytes, version, news, deleted = false }: Committed): Uint8Array {
  const bare: Commits_Commit = {
    sessionId,
    head,
    version,
    deleted,
    holder: "",
    session: undefined,
    records: new Uint8Array(),
  };
  const whole = { ...bare, records: bytes ?? bare.records, session: news?.session, holder: news?.holder ?? "" };
  const part = encode(Commits, { commits: [whole] });
  return fits(part) ? part : encode(Commits, { commits: [bare] });
}

function committedOf(edit: SessionEdit): Committed {
  const { session } = edit;
  const { chunks, updated, deleted } = edit.effects;
  return {
    sessionId: session.id,
    head: session.log.head,
    records: edit.records,
    bytes: Buffer.concat(chunks.map(({ bytes }) => bytes)),
    version: updated && !deleted ? session.version : 0,
    news: updated && !deleted ? newsOf(edit) : undefined,
    deleted,
  };
}

/** What each node should hear of one session's change. */
function noticesOf(edit: SessionEdit, tx: Transaction): [nodeId: string, notice: Uint8Array][] {
  const { session } = edit;
  const before = edit.before?.session;
  const { epoch, holder, lastRelease } = session.assignment;
  if (edit.effects.deleted) return session.location.visited.map((nodeId) => [nodeId, reconcile]);
  const notices: [string, Uint8Array][] = [];
  const epochBefore = before?.assignment.epoch;
  const lostBy = epochBefore !== epoch && epochBefore !== lastRelease?.epoch ? holderOf(before) : undefined;
  const nodeBefore = before?.location.nodeId;
  if (lostBy) notices.push([lostBy, reconcile]);
  else if (nodeBefore && nodeBefore !== session.location.nodeId) notices.push([nodeBefore, reconcile]);
  if (!holder || !(edit.effects.assigned || edit.effects.controlChanged)) return notices;
  const holding = { sessionId: session.id, epoch };
  const part = edit.effects.assigned
    ? notice({ assignments: [assignmentOf(edit, tx)] })
    : notice({ controls: [{ holding, control: controlOf(edit, tx) }] });
  // A heartbeat's reply tells the node what to fetch.
  notices.push([holder.nodeId, fits(part) ? part : reconcile]);
  return notices;
}

/** Tells watchers, other coordinators and nodes of what has been committed. */
export class Announcer {
  readonly #wire: Wire;
  readonly #feeds: Feeds;

  constructor(wire: Wire, feeds: Feeds) {
    this.#wire = wire;
    this.#feeds = feeds;
    wire.subscribe(subjects.commits, ({ data }) => {
      for (const { records, session, holder, ...commit } of Commits.decode(data).commits) {
        if (!feeds.isWanted(commit.sessionId)) continue;
        const news = session && { version: commit.version, session, holder };
        feeds.commit({
          ...commit,
          news,
          bytes: records,
          records: feeds.isWatched(commit.sessionId) ? decodeLog(records) : [],
        });
      }
    });
  }

  appended(chunks: readonly Chunk[]): void {
    this.#committed(chunks.map((chunk) => ({ ...chunk, head: chunk.records.at(-1)?.seq ?? 0, version: 0 })));
  }

  changed(tx: Transaction): void {
    const edits = tx.sessions.all();
    const byNode = new Map<string, Uint8Array[]>();
    for (const [nodeId, part] of edits.flatMap((edit) => noticesOf(edit, tx))) {
      byNode.set(nodeId, [...(byNode.get(nodeId) ?? []), part]);
    }
    for (const [nodeId, parts] of byNode) publishAll(this.#wire, subjects.notices(nodeId), parts);
    this.#committed(
      edits
        .filter(({ effects: { updated, deleted, chunks } }) => updated || deleted || chunks.length > 0)
        .map(committedOf),
    );
  }

  #committed(commits: readonly Committed[]): void {
    for (const commit of commits) this.#feeds.commit(commit);
    if (this.#wire.hasPeers) publishAll(this.#wire, subjects.commits, commits.map(encodeCommit));
  }
}

export function askForHeartbeat(wire: Wire, nodeId: string): void {
  wire.publish(subjects.notices(nodeId), reconcile);
}

export function askForReplySoFar(wire: Wire, holder: string, sessionId: string): void {
  wire.publish(subjects.notices(holder), notice({ resendLive: [sessionId] }));
}
