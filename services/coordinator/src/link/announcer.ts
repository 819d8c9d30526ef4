import {
  Commits,
  type Commits_Commit,
  decodeEvents,
  encode,
  limits,
  NodeNotices,
  packBySize,
  subjects,
} from "@baton/protocol";
import { type Committed, type Feeds, newsOf } from "../feeds/feeds.ts";
import type { Chunk, Draft } from "../session/draft.ts";
import { assignmentOf, controlOf } from "../session/placement/control.ts";
import type { Scene } from "../session/scene.ts";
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

function committedOf(draft: Draft): Committed {
  const { session, chunks, updated, deleted } = draft;
  return {
    sessionId: session.id,
    head: session.head,
    records: chunks.flatMap(({ records }) => records),
    bytes: Buffer.concat(chunks.map(({ bytes }) => bytes)),
    version: updated && !deleted ? session.version : 0,
    news: updated && !deleted ? newsOf(draft) : undefined,
    deleted,
  };
}

/** What each node should hear of one session's change. */
function noticesOf(draft: Draft, scene: Scene): [nodeId: string, notice: Uint8Array][] {
  const { session, before } = draft;
  if (draft.deleted) return session.visited.map((nodeId) => [nodeId, reconcile]);
  const notices: [string, Uint8Array][] = [];
  const lostBy =
    before?.epoch !== session.epoch && before?.epoch !== session.releasedEpoch ? before?.holder : undefined;
  if (lostBy) notices.push([lostBy, reconcile]);
  else if (before?.nodeId && before.nodeId !== session.nodeId) notices.push([before.nodeId, reconcile]);
  if (!session.holder || !(draft.assigned || draft.controlChanged)) return notices;
  const holding = { sessionId: session.id, epoch: session.epoch };
  const part = draft.assigned
    ? notice({ assignments: [assignmentOf(draft, scene)] })
    : notice({ controls: [{ holding, control: controlOf(draft, scene) }] });
  // A heartbeat's reply tells the node what to fetch.
  notices.push([session.holder, fits(part) ? part : reconcile]);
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
          records: feeds.isWatched(commit.sessionId) ? decodeEvents(records) : [],
        });
      }
    });
  }

  appended(chunks: readonly Chunk[]): void {
    this.#committed(chunks.map((chunk) => ({ ...chunk, head: chunk.records.at(-1)?.seq ?? 0, version: 0 })));
  }

  changed(scene: Scene): void {
    const drafts = [...scene.drafts.values()];
    const byNode = new Map<string, Uint8Array[]>();
    for (const [nodeId, part] of drafts.flatMap((draft) => noticesOf(draft, scene))) {
      byNode.set(nodeId, [...(byNode.get(nodeId) ?? []), part]);
    }
    for (const [nodeId, parts] of byNode) publishAll(this.#wire, subjects.notices(nodeId), parts);
    this.#committed(
      drafts.filter(({ updated, deleted, chunks }) => updated || deleted || chunks.length > 0).map(committedOf),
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
