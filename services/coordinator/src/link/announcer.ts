import { type Bus, publishPacked } from "@baton/link";
import {
  Commits,
  type Commits_Commit,
  decodeEvents,
  encode,
  limits,
  type NodeNotices,
  subjects,
} from "@baton/protocol";
import { type Committed, type Feeds, newsOf } from "../feeds/feeds.ts";
import type { SessionAccess } from "../session/access.ts";
import type { Chunk, SessionEdit } from "../session/edit.ts";
import { assignmentOf, controlOf } from "../session/placement/control.ts";
import { holderOf } from "../session/state.ts";
import type { Transaction } from "../session/transaction.ts";
import type { Link } from "./link.ts";

type Notice = Partial<NodeNotices>;

const reconcile: Notice = { reconcile: true };

/** A commit that is too large goes without its content, which readers then fetch from the database. */
function encodeCommit({
  sessionId,
  head,
  bytes,
  version,
  news,
  deleted = false,
  unlistedFor = [],
}: Committed): Uint8Array {
  const bare: Commits_Commit = {
    sessionId,
    head,
    version,
    deleted,
    unlistedFor,
    holder: "",
    session: undefined,
    records: new Uint8Array(),
  };
  const whole = { ...bare, records: bytes ?? bare.records, session: news?.session, holder: news?.holder ?? "" };
  const part = encode(Commits, { commits: [whole] });
  return part.length <= limits.maxNatsPayloadBytes ? part : encode(Commits, { commits: [bare] });
}

function unlistedFor({ before, session, effects }: SessionEdit): string[] {
  const usersOf = ({ owner, shares }: SessionAccess): string[] => [owner, ...shares.map(({ user }) => user)];
  const left = effects.deleted ? [] : usersOf(session.access);
  return before ? usersOf(before.session.access).filter((user) => !left.includes(user)) : [];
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
    unlistedFor: unlistedFor(edit),
  };
}

/** What each node should hear of one session's change. */
function noticesOf(edit: SessionEdit, tx: Transaction): [nodeId: string, notice: Notice][] {
  const { session } = edit;
  const before = edit.before?.session;
  const { epoch, holder, lastRelease } = session.assignment;
  if (edit.effects.deleted) return session.location.visited.map((nodeId) => [nodeId, reconcile]);
  const notices: [string, Notice][] = [];
  const epochBefore = before?.assignment.epoch;
  const lostBy = epochBefore !== epoch && epochBefore !== lastRelease?.epoch ? holderOf(before) : undefined;
  const nodeBefore = before?.location.nodeId;
  if (lostBy) notices.push([lostBy, reconcile]);
  else if (nodeBefore && nodeBefore !== session.location.nodeId) notices.push([nodeBefore, reconcile]);
  if (!holder || !(edit.effects.assigned || edit.effects.controlChanged)) return notices;
  const holding = { sessionId: session.id, epoch };
  const notice = edit.effects.assigned
    ? { assignments: [assignmentOf(edit, tx)] }
    : { controls: [{ holding, control: controlOf(edit, tx) }] };
  notices.push([holder.nodeId, notice]);
  return notices;
}

/** Tells watchers, other coordinators and nodes of what has been committed. */
export class Announcer {
  readonly #bus: Bus;
  readonly #link: Link;
  readonly #feeds: Feeds;
  readonly #presenceInbox: string;
  /** The bus has said that no other coordinator subscribes. A silent or frozen one still does, so it misses nothing. */
  #isAlone = false;

  constructor(bus: Bus, link: Link, feeds: Feeds, coordinatorId: string) {
    this.#bus = bus;
    this.#link = link;
    this.#feeds = feeds;
    this.#presenceInbox = `${subjects.presence}.${coordinatorId}`;
    const assumePeers = (): void => {
      this.#isAlone = false;
    };
    bus.subscribe(this.#presenceInbox, ({ noResponders = false }) => {
      this.#isAlone = noResponders;
    });
    bus.subscribe(subjects.presence, assumePeers);
    bus.onConnection(() => {
      assumePeers();
      this.announcePresence();
    });
    bus.subscribe(subjects.commits, ({ data }) => {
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
    this.announcePresence();
  }

  /** Tells other coordinators to publish their commits, and finds out if there are none. */
  announcePresence(): void {
    this.#bus.publish(subjects.presence, undefined, this.#presenceInbox);
  }

  appended(chunks: readonly Chunk[]): void {
    this.#committed(chunks.map((chunk) => ({ ...chunk, head: chunk.records.at(-1)?.seq ?? 0, version: 0 })));
  }

  changed(tx: Transaction): void {
    const edits = tx.sessions.all();
    const byNode = new Map<string, Notice[]>();
    for (const [nodeId, notice] of edits.flatMap((edit) => noticesOf(edit, tx))) {
      byNode.set(nodeId, [...(byNode.get(nodeId) ?? []), notice]);
    }
    for (const [nodeId, notices] of byNode) this.#link.notify(nodeId, ...notices);
    this.#committed(
      edits
        .filter(({ effects: { updated, deleted, chunks } }) => updated || deleted || chunks.length > 0)
        .map(committedOf),
    );
  }

  #committed(commits: readonly Committed[]): void {
    for (const commit of commits) this.#feeds.commit(commit);
    if (!this.#isAlone) publishPacked(this.#bus, subjects.commits, commits.map(encodeCommit));
  }
}
