import {
  addUsage,
  type DoneReason_Value,
  type Event,
  type EventBody,
  encodeEvents,
  type InboxItem,
  type Moment,
  noUsage,
  type Receipt,
  type Usage,
} from "@baton/protocol";
import { klona } from "klona";
import type { AuditEntry } from "./audit.ts";
import type { FileEffect } from "./files.ts";
import type { Loaded, OpenTurn, SessionState } from "./state.ts";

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

/** What a transaction must write and announce for one session, besides its new state. Entries are never changed. */
export interface Effects {
  chunks: Chunk[];
  receipts: { key: string; receipt: Receipt }[];
  /** In the order in which they apply. `changeFiles` adds one. */
  files: (FileEffect & Moment)[];
  endedTurns: EndedTurn[];
  audit: AuditEntry[];
  /** A client can see the change. */
  updated: boolean;
  /** The holder must hear of the change. */
  controlChanged: boolean;
  /** The records that a new holder is assigned with. */
  assigned?: Chunk;
  deleted: boolean;
}

function noEffects(): Effects {
  return {
    chunks: [],
    receipts: [],
    files: [],
    endedTurns: [],
    audit: [],
    updated: false,
    controlChanged: false,
    deleted: false,
  };
}

/** A session's next state and the effects that go with it. It shares nothing changeable with its source. */
export class SessionEdit implements Loaded {
  readonly session: SessionState;
  /** Items are replaced, never changed. */
  readonly items: Map<string, InboxItem>;
  readonly effects: Effects;
  /** The session as it is stored. A new one has none. */
  readonly before: Readonly<Loaded> | undefined;

  private constructor({ session, items }: Loaded, effects: Effects, before: Loaded | undefined) {
    this.session = klona(session);
    this.items = new Map(items);
    this.effects = effects;
    this.before = before;
  }

  static of(stored: Loaded): SessionEdit {
    return new SessionEdit(stored, noEffects(), stored);
  }

  static ofNew(session: SessionState): SessionEdit {
    return new SessionEdit({ session, items: new Map() }, { ...noEffects(), updated: true }, undefined);
  }

  copy(): SessionEdit {
    const effects = Object.entries(this.effects).map(([key, value]) => [
      key,
      Array.isArray(value) ? [...value] : value,
    ]);
    return new SessionEdit(this, Object.fromEntries(effects), this.before);
  }

  /** Adds an item to the end of the inbox, or replaces the one with its id. */
  put(item: InboxItem, held = false): void {
    if (!this.items.has(item.id)) this.session.inbox.push({ id: item.id, held });
    this.items.set(item.id, item);
    this.effects.updated = true;
    if (!isPrompt(item)) this.effects.controlChanged = true;
  }

  removeWhere(matches: (item: InboxItem) => boolean): void {
    const { session, items } = this;
    for (const item of items.values()) if (matches(item)) items.delete(item.id);
    if (items.size === session.inbox.length) return;
    session.inbox = session.inbox.filter(({ id }) => items.has(id));
    this.effects.updated = true;
  }

  addChunk(chunk: Chunk): void {
    if (chunk.records.length === 0) return;
    const { log } = this.session;
    this.effects.chunks.push(chunk);
    log.head += chunk.records.length;
    log.usage = addUsage(log.usage, spendingOf(chunk.records).usage);
  }

  /** The coordinator writes records only under a new epoch, which fences whoever held the session. */
  raiseEpoch(bodies: readonly EventBody[], nowMs: number): Chunk {
    const { id: sessionId, turn, log, assignment, location } = this.session;
    const node = assignment.holder ? location.node : "";
    const envelope = { sessionId, turn: turn.number, epoch: ++assignment.epoch, node, atMs: nowMs };
    const chunk = chunkOf(
      sessionId,
      bodies.map((body, index) => ({ ...body, ...envelope, seq: log.head + index + 1 })),
    );
    this.addChunk(chunk);
    this.effects.updated = true;
    return chunk;
  }

  /** The records that this edit adds to the log. */
  get records(): Event[] {
    return this.effects.chunks.flatMap(({ records }) => records);
  }
}

/** A prompt stays with the coordinator until its turn. Every other item is for the holder. */
export function isPrompt({ kind }: InboxItem): boolean {
  return kind?.$case === "message" && kind.value.kind === "prompt";
}
