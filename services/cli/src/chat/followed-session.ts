import type { Client } from "@baton/client";
import { type Event, fromWireEvents, limits, messageOf, type Session } from "@baton/protocol";
import { Transcript } from "@baton/transcript";

/** The end of the log: one page, or as many as hold the open turn, whose calls may still be waiting. */
async function recentRecords(client: Client, { id, head, turn, state }: Session): Promise<Event[]> {
  let records: Event[] = [];
  for (let before = head + 1; before > 1; before = records[0]?.seq ?? 0) {
    const after = Math.max(0, before - 1 - limits.chat.openingRecords);
    const page = fromWireEvents((await client.api.sessions.read({ sessionId: id, after, before })).events);
    records = [...page, ...records];
    if (state === "idle" || !page[0] || page[0].turn < turn) break;
  }
  return records;
}

/** One session, kept up to date, with the subagents that it is waiting for. */
export class FollowedSession {
  readonly id: string;
  readonly transcript = new Transcript();
  /** By the id of the call that started each. */
  readonly subagents = new Map<string, Transcript>();
  /** The log has earlier records than the transcript shows. */
  isPartial = false;
  connected = true;
  /** Why the session can't be followed any more. */
  failure?: string;
  readonly #client: Client;
  readonly #onChange: () => void;
  /** By call id, and by the session's own id. */
  readonly #watches = new Map<string, AbortController>();

  private constructor(client: Client, session: Session, onChange: () => void) {
    this.id = session.id;
    this.transcript.session = session;
    this.#client = client;
    this.#onChange = onChange;
  }

  static async open(client: Client, session: Session, onChange: () => void): Promise<FollowedSession> {
    const followed = new FollowedSession(client, session, onChange);
    const records = await recentRecords(client, session);
    followed.isPartial = (records[0]?.seq ?? 1) > 1;
    for (const record of records) followed.transcript.apply(record);
    for (const item of followed.transcript.items) {
      if (item.type === "call" && item.subagent && !item.result) followed.#trackSubagents(item.subagent);
    }
    followed.#follow().catch((error: unknown) => {
      followed.failure = messageOf(error);
      onChange();
    });
    return followed;
  }

  close(): void {
    for (const watch of this.#watches.values()) watch.abort();
  }

  async #follow(): Promise<void> {
    const onConnection = (error?: unknown): void => {
      this.connected = !error;
      this.#onChange();
    };
    const options = { after: this.transcript.head, signal: this.#signalFor(this.id), onConnection };
    for await (const event of this.#client.watch(this.id, options)) {
      this.transcript.apply(event);
      this.#trackSubagents(event);
      this.#onChange();
    }
  }

  #trackSubagents(event: Event): void {
    if (event.type === "tool_result") {
      this.#watches.get(event.callId)?.abort();
      this.#watches.delete(event.callId);
      this.subagents.delete(event.callId);
    } else if (event.type === "subagent_started" && !this.subagents.has(event.callId)) {
      // Errors are ignored, since the call's result reports how the subagent ended.
      this.#followSubagent(event.callId, event.childId).catch(() => {});
    }
  }

  async #followSubagent(callId: string, childId: string): Promise<void> {
    const transcript = new Transcript();
    this.subagents.set(callId, transcript);
    for await (const event of this.#client.watch(childId, { signal: this.#signalFor(callId) })) {
      transcript.apply(event);
      this.#onChange();
    }
  }

  #signalFor(key: string): AbortSignal {
    const watch = new AbortController();
    this.#watches.set(key, watch);
    return watch.signal;
  }
}
