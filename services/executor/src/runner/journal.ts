import type { Conversation, Log } from "@baton/agent";
import {
  type Append,
  type AppendResults_Result,
  type Assignment,
  archiveText,
  type BodyOf,
  type Envelope,
  type Event,
  type EventBody,
  Session,
} from "@baton/protocol";
import { type LiveBody, LiveStream } from "../link/live.ts";
import type { Node } from "../node/node.ts";
import { LogWriter, type Taken } from "./log-writer.ts";
import type { Memory } from "./memory.ts";

interface Options {
  node: Node;
  assignment: Assignment;
  memory: Memory;
  lost: AbortSignal;
  onFenced(error: unknown): void;
  /** Undefined while the workspace's files don't follow the session. */
  checkpoint(changed?: string[]): (() => Promise<Taken>) | undefined;
  refreshControl(): Promise<void>;
}

/** Everything that one holder writes about its session: records, live events and the snapshot. */
export class Journal implements Log {
  readonly live: LiveStream;
  readonly #options: Options;
  readonly #conversation: Conversation;
  readonly #session: Session;
  readonly #writer: LogWriter;

  constructor(options: Options) {
    const { node, assignment, memory, lost, onFenced } = options;
    this.#options = options;
    this.#conversation = memory.conversation;
    this.#session = assignment.session ?? Session.create();
    const { id: sessionId, turn } = this.#session;
    const envelope = (): Envelope => ({
      sessionId,
      seq: 0,
      atMs: Date.now(),
      node: node.name,
      epoch: assignment.epoch,
      turn,
    });
    this.live = new LiveStream(node.live, envelope);
    this.#writer = new LogWriter({
      envelope,
      lost,
      onFenced,
      head: memory.conversation.head,
      send: (append, isPlain): Promise<AppendResults_Result> => node.appends.send(append, isPlain, lost),
      onStored: (records): void => this.#stored(records),
    });
  }

  get ending(): boolean {
    return this.#writer.ending;
  }

  append(...bodies: EventBody[]): void {
    if (bodies.length > 0) this.#fold(this.#writer.append(bodies));
  }

  appendEffect(result: BodyOf<"tool_result">, changed: string[] | undefined): void {
    this.appendWithFiles([result], changed);
  }

  /** Appends `bodies` together with a checkpoint, where files follow. */
  appendWithFiles(bodies: EventBody[], changed?: string[]): void {
    const take = this.#options.checkpoint(changed);
    if (take) this.#fold(this.#writer.appendWithCheckpoint(bodies, take));
    else this.append(...bodies);
  }

  emit(body: LiveBody): void {
    this.live.add(this.#writer.head, body);
    // Watchers are shown nothing of a reply until the records before it are stored.
    if ("offset" in body && body.offset === 0) this.#writer.expedite();
  }

  commit(): Promise<void> {
    return this.#writer.commit();
  }

  markHandled(itemIds: readonly string[]): void {
    this.#writer.markHandled(itemIds);
  }

  async finish(...bodies: EventBody[]): Promise<boolean> {
    if (await this.#end(bodies, {})) return true;
    await this.#options.refreshControl();
    return false;
  }

  /** Gives the session up without ending a turn. */
  async release(handedOff = false): Promise<void> {
    await this.#end([], { release: true, handedOff });
  }

  /** Returns where the snapshot is, or undefined on a node that keeps none. */
  async saveSnapshot(): Promise<string | undefined> {
    const { node, memory } = this.#options;
    const { recordsJson } = memory;
    if (!node.snapshots || !recordsJson) return undefined;
    // By the time it is written the next turn may have added records, so the head is taken then too.
    const text = (): string => {
      const { usage, turnOpen } = this.#conversation;
      const state = turnOpen ? "running" : "idle";
      return archiveText(
        { ...this.#session, state, usage, head: recordsJson.length, updatedAtMs: Date.now() },
        recordsJson,
      );
    };
    await node.snapshots.save(this.#session.id, text);
    return node.snapshots.pathOf(this.#session.id);
  }

  async #end(bodies: EventBody[], flags: Partial<Append>): Promise<boolean> {
    const hasBackground = this.#options.node.tools.hasBackground(this.#session.id);
    const records = await this.#writer.end(bodies, { ...flags, hasBackground });
    if (records) this.#fold(records);
    return records !== undefined;
  }

  #fold(records: readonly Event[]): void {
    for (const record of records) this.#conversation.apply(record);
    this.live.endReply();
  }

  #stored(records: readonly Event[]): void {
    const { node, memory } = this.#options;
    if (!memory.recordsJson) return;
    for (const record of records) memory.recordsJson.push(JSON.stringify(record));
    if (!node.snapshots?.isDue(records)) return;
    // After the ending has been folded, and never awaited by the loop.
    setImmediate(() => this.saveSnapshot().catch((err) => node.log.warn({ err }, "A snapshot could not be saved")));
  }
}
