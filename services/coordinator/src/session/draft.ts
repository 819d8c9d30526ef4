import {
  addUsage,
  type Blob,
  type DoneReason_Value,
  type Event,
  type EventBody,
  encodeEvents,
  type InboxItem,
  noUsage,
  type Receipt,
  type TreeChanges,
  type Usage,
} from "@baton/protocol";
import { holdsSlot, type Loaded, type OpenTurn, type SessionState } from "./state.ts";

/** Consecutive records, as they are stored. */
export interface Chunk {
  sessionId: string;
  records: Event[];
  bytes: Uint8Array;
}

export interface EndedTurn extends OpenTurn {
  turn: number;
  node: string;
  reason: DoneReason_Value;
  /** The `seq` of its `done`. */
  through: number;
}

export function chunkOf(sessionId: string, records: Event[]): Chunk {
  return { sessionId, records, bytes: encodeEvents(records) };
}

export function spendingOf(records: readonly Event[]): { model: string | null; usage: Usage } {
  let model: string | null = null;
  let usage = noUsage;
  for (const record of records) {
    if (record.type !== "assistant_message" && record.type !== "compacted") continue;
    model = record.model;
    usage = addUsage(usage, record.usage);
  }
  return { model, usage };
}

/** A locked session, and what a transaction has decided to change. Decisions edit it and do no I/O. */
export class Draft implements Loaded {
  readonly session: SessionState;
  readonly items: Map<string, InboxItem>;
  /** As loaded. A new session has none. */
  readonly before?: Pick<SessionState, "holder" | "epoch" | "nodeId"> & {
    json: string;
    items: ReadonlyMap<string, InboxItem>;
    heldSlot: boolean;
  };
  readonly chunks: Chunk[] = [];
  /** By key. Those that were stored before are not here. */
  readonly receipts = new Map<string, Receipt>();
  readonly blobs: Blob[] = [];
  readonly attachedHashes: string[] = [];
  readonly treeChanges: { tree: string; changes: TreeChanges }[] = [];
  /** Made after the changes. `from` is the session whose `current` tree is copied. */
  readonly treeCopies: { from: string; tree: string }[] = [];
  /** A client can see the change. */
  updated = false;
  /** The holder must hear of the change. */
  controlChanged = false;
  /** The records that a new holder is assigned with. */
  assigned?: Chunk;
  endedTurns?: EndedTurn[];
  deleted = false;

  constructor({ session, items }: Loaded, isNew: boolean) {
    this.session = session;
    this.items = items;
    this.updated = isNew;
    if (isNew) return;
    const { holder, epoch, nodeId } = session;
    this.before = {
      holder,
      epoch,
      nodeId,
      json: JSON.stringify(session),
      items: new Map(items),
      heldSlot: holdsSlot(session),
    };
  }

  /** Adds an item to the end of the inbox, or replaces the one with its id. */
  put(item: InboxItem, held = false): void {
    if (!this.items.has(item.id)) this.session.inbox.push({ id: item.id, held });
    this.items.set(item.id, item);
    this.updated = true;
    if (item.kind?.$case !== "message" || item.kind.value.kind !== "prompt") this.controlChanged = true;
  }

  removeWhere(matches: (item: InboxItem) => boolean): void {
    const { session, items } = this;
    for (const item of items.values()) if (matches(item)) items.delete(item.id);
    if (items.size === session.inbox.length) return;
    session.inbox = session.inbox.filter(({ id }) => items.has(id));
    this.updated = true;
  }

  addChunk(chunk: Chunk): void {
    if (chunk.records.length === 0) return;
    this.chunks.push(chunk);
    this.session.head += chunk.records.length;
    this.session.usage = addUsage(this.session.usage, spendingOf(chunk.records).usage);
  }

  /** The coordinator writes records only under a new epoch, which fences whoever held the session. */
  raiseEpoch(bodies: readonly EventBody[], nowMs: number): Chunk {
    const { session } = this;
    const { id: sessionId, turn, head } = session;
    const envelope = { sessionId, turn, epoch: ++session.epoch, node: session.holder ? session.node : "", atMs: nowMs };
    const chunk = chunkOf(
      sessionId,
      bodies.map((body, index) => ({ ...body, ...envelope, seq: head + index + 1 })),
    );
    this.addChunk(chunk);
    this.updated = true;
    return chunk;
  }
}
