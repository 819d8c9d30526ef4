import type { EventOf } from "@baton/protocol";
import { type CallItem, describeStatusEvent, type StatusEvent, type TranscriptItem } from "@baton/transcript";

/** `seq` is that of the row's first record. */
export type Row = { seq: number } & (
  | { kind: "user"; message: EventOf<"user_message"> }
  | { kind: "reply"; text: string; thinking: string; streaming: boolean }
  | { kind: "calls"; calls: CallItem[] }
  | { kind: "aside"; event: StatusEvent }
  | { kind: "turn-end"; turn: number }
);

function rowOf(item: TranscriptItem): Row | undefined {
  const { seq } = item;
  switch (item.type) {
    case "user_message":
      return { seq, kind: "user", message: item };
    case "assistant_message":
      if (!item.text.trim() && !item.thinking) return undefined;
      return { seq, kind: "reply", text: item.text, thinking: item.thinking, streaming: false };
    case "call":
      return { seq, kind: "calls", calls: [item] };
    case "background_ended":
      // The row of its call says so.
      return undefined;
    default:
      // Where a session first runs is in the page's header.
      if (item.type === "node_changed" && item.reason === "placed" && !item.from) return undefined;
      return describeStatusEvent(item) ? { seq, kind: "aside", event: item } : undefined;
  }
}

/** Calls with nothing to read between them share a row. */
export function rowsOf(items: readonly TranscriptItem[]): Row[] {
  const rows: Row[] = [];
  const endOf = ({ type, seq, turn }: TranscriptItem): Row[] =>
    type === "done" ? [{ seq, kind: "turn-end", turn }] : [];
  for (const row of items.flatMap((item) => [rowOf(item) ?? [], endOf(item)].flat())) {
    const last = rows.at(-1);
    if (row.kind === "calls" && last?.kind === "calls") last.calls.push(...row.calls);
    else rows.push(row);
  }
  return rows;
}
