import type { Client } from "@baton/client";
import { fromWireEvents, type Session } from "@baton/protocol";
import { describeAside } from "@baton/transcript";

export function shortId({ id }: Session): string {
  return id.slice(0, 8);
}

export function nameOf(session: Session): string {
  return `“${session.title || "Untitled"}” (${shortId(session)})`;
}

/** The newest reply or error among the last records of the log. */
export async function lastWords(client: Client, { id, head }: Session): Promise<string> {
  const { events } = await client.api.sessions.read({ sessionId: id, after: Math.max(head - 50, 0), before: head + 1 });
  for (const record of fromWireEvents(events).reverse()) {
    if (record.type === "error") return describeAside(record);
    if (record.type === "assistant_message" && record.text.trim()) return record.text;
  }
  return "";
}
