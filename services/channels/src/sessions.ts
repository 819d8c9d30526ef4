import type { Client } from "@baton/client";
import { fromWireEvents, isHidden, type Session } from "@baton/protocol";
import { describeStatusEvent } from "@baton/transcript";

export function shortId({ id }: Session): string {
  return id.slice(0, 8);
}

export function nameOf(session: Session): string {
  return `“${session.title || "Untitled"}” (${shortId(session)})`;
}

/** The newest reply or error among the last records of the log. */
export async function lastReply(client: Client, { id, head, hidden }: Session): Promise<string> {
  // After a rewind, the last words may be those before what it took out.
  for (const last of [head, ...hidden.map(({ after }) => after).reverse()]) {
    const { events } = await client.api.sessions.read({
      sessionId: id,
      after: Math.max(last - 50, 0),
      before: last + 1,
    });
    for (const record of fromWireEvents(events).reverse()) {
      if (isHidden(hidden, record.seq)) break;
      if (record.type === "error") return describeStatusEvent(record);
      if (record.type === "assistant_message" && record.text.trim()) return record.text;
    }
  }
  return "";
}
