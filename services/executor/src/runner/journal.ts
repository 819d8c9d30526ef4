import type { Conversation, Inbox, Log } from "@baton/agent";
import {
  type Append,
  type AppendResults_Result,
  type Assignment,
  type Envelope,
  type Event,
  type EventBody,
  type Mask,
  Session,
} from "@baton/protocol";
import type { LiveBody, LiveStream } from "../link/live.ts";
import { EventMask } from "../secrets/event-mask.ts";
import type { Extent, Taken } from "../workspace/workspace.ts";
import type { RunnerContext } from "./context.ts";
import { type LoadedLog, readLog } from "./history-cache.ts";
import { LogWriter } from "./log-writer.ts";

interface Options {
  node: RunnerContext;
  assignment: Assignment;
  loaded: LoadedLog;
  inbox: Inbox;
  mask: Mask;
  hasBackground(): boolean;
  lost: AbortSignal;
  onFenced(error: unknown): void;
  /** Undefined while the workspace's files don't follow the session. */
  checkpoint(changed?: Extent): (() => Promise<Taken>) | undefined;
  beforeDone(): Promise<void>;
  refreshControl(): Promise<void>;
}

/** Everything that one holder writes about its session: records, live events and the snapshot. */
export class Journal implements Log {
  readonly live: LiveStream;
  readonly #options: Options;
  readonly #conversation: Conversation;
  readonly #session: Session;
  readonly #mask: EventMask;
  readonly #writer: LogWriter;

  constructor(options: Options) {
    const { node, assignment, loaded, lost, onFenced } = options;
    this.#options = options;
    this.#mask = new EventMask(options.mask);
    this.#conversation = loaded.conversation;
    this.#session = assignment.session ?? Session.create();
    const { id: sessionId, turn } = this.#session;
    const envelope = (): Envelope => ({
      sessionId,
      seq: 0,
      atMs: node.clock.now(),
      node: node.name,
      epoch: assignment.epoch,
      turn,
    });
    this.live = node.link.liveStream(envelope);
    this.#writer = new LogWriter({
      clock: node.clock,
      envelope,
      lost,
      onFenced,
      head: loaded.conversation.head,
      send: (append, reach): Promise<AppendResults_Result> => node.link.append(append, reach, lost),
      onStored: (records): void => this.#stored(records),
    });
  }

  get ending(): boolean {
    return this.#writer.ending;
  }

  append(...bodies: EventBody[]): void {
    if (bodies.length > 0) this.#fold(this.#writer.append(this.#mask.records(bodies)));
  }

  appendWithMemory(...bodies: EventBody[]): void {
    this.appendWithFiles(bodies, "agent");
  }

  /** Appends `given` and the ends of background commands, together with a checkpoint where files follow. */
  appendWithFiles(given: EventBody[], changed?: Extent): void {
    const { node, inbox, checkpoint, hasBackground } = this.#options;
    const bodies = [...given, ...node.tools.takeBackgroundEnds(this.#session.id)];
    const isAfterCommand = !changed && bodies.some(({ type }) => type === "tool_result") && !hasBackground();
    const take = checkpoint(inbox.wantsCheckpoint ? undefined : isAfterCommand ? "command" : changed);
    const handledItemIds = inbox.takeCheckpointRequests();
    if (take) {
      this.#fold(
        this.#writer.appendWithCheckpoint(this.#mask.records(bodies), take, {
          handledItemIds,
          hasBackground: hasBackground(),
        }),
      );
      return;
    }
    this.markHandled(handledItemIds);
    this.append(...bodies);
  }

  checkpointIfWanted(): void {
    if (this.#options.inbox.wantsCheckpoint) this.appendWithFiles([]);
  }

  emit(body: LiveBody): void {
    const masked = this.#mask.live(body);
    if (masked) this.live.add(this.#writer.head, masked);
    // Watchers are shown nothing of a reply until the records before it are stored.
    if ("offset" in body && body.offset === 0) this.#writer.expedite();
  }

  resendLive(): void {
    this.live.resend(this.#writer.head);
  }

  commit(): Promise<void> {
    return this.#writer.commit();
  }

  markHandled(itemIds: readonly string[]): void {
    this.#writer.markHandled(itemIds);
  }

  async finish(...bodies: EventBody[]): Promise<boolean> {
    await this.#options.beforeDone();
    if (await this.#end(bodies, {})) return true;
    await this.#options.refreshControl();
    return false;
  }

  /** Gives the session up without ending a turn. */
  async release(handedOff = false): Promise<void> {
    await this.#end([], { release: true, handedOff });
  }

  /** For `/snapshot`. Returns where the file is, or undefined on a node that keeps none. */
  async saveSnapshot(): Promise<string | undefined> {
    const { node, loaded, assignment, lost } = this.#options;
    if (!node.snapshots) return undefined;
    if (!loaded.snapshot?.isUsable) {
      loaded.snapshot?.release();
      loaded.snapshot = node.snapshots.start(this.#session.id);
    }
    const { snapshot } = loaded;
    for await (const records of readLog(node, assignment, snapshot.head, this.#writer.head, lost))
      await snapshot.add(records);
    await snapshot.save(() => this.#sessionNow());
    return snapshot.path;
  }

  #sessionNow(): Session {
    const { usage, turnOpen } = this.#conversation;
    return {
      ...this.#session,
      state: turnOpen ? "running" : "idle",
      usage,
      updatedAtMs: this.#options.node.clock.now(),
    };
  }

  async #end(bodies: EventBody[], flags: Partial<Append>): Promise<boolean> {
    const hasBackground = this.#options.hasBackground() || this.#options.inbox.wantsCheckpoint;
    const records = await this.#writer.end(this.#mask.records(bodies), { ...flags, hasBackground });
    if (records) this.#fold(records);
    return records !== undefined;
  }

  #fold(records: readonly Event[]): void {
    for (const record of records) {
      this.#conversation.apply(record);
      if (record.type === "tool_result") this.live.endCall(record.callId);
    }
    this.live.endReply();
  }

  #stored(records: readonly Event[]): void {
    const { node, loaded } = this.#options;
    const { snapshot } = loaded;
    if (!snapshot || !node.snapshots?.isAutomatic) return;
    void snapshot.add(records);
    if (!node.snapshots.isDue(records)) return;
    // Deferred, so that the session's state includes these records. The turn never waits for it.
    node.clock.soon(() =>
      snapshot.save(() => this.#sessionNow()).catch((err) => node.log.warn({ err }, "A snapshot could not be saved")),
    );
  }
}
