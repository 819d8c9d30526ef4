import { connect } from "@baton/client";
import { BatonError, counted, isHidden, safeLine } from "@baton/protocol";
import { type Span, type SpanKind, type Timeline, timelineOf } from "@baton/transcript";
import { columns, type JsonFlag, paint, print, printJson, type Style, shortId } from "../output/output.ts";
import { duration } from "../output/time.ts";

const styles: Record<SpanKind, Style> = {
  placement: "gray",
  restore: "yellow",
  model: "magenta",
  tool: "cyan",
  approval: "blue",
  checkpoint: "green",
  failover: "red",
  move: "yellow",
  subagent: "blue",
};

function bar({ startMs, durationMs }: Span, totalMs: number, cells: number): string {
  const cellAt = (ms: number): number => (ms / Math.max(totalMs, 1)) * cells;
  const first = Math.min(Math.floor(cellAt(startMs)), cells - 1);
  const length = Math.min(Math.round(cellAt(durationMs)), cells - first);
  return " ".repeat(first) + (length > 0 ? "█".repeat(length) : "▏");
}

function printWaterfall({ spans, durationMs }: Timeline): void {
  const rows = spans.map(({ kind, label, node, outcome, startMs, durationMs }) => {
    const what = `${safeLine(kind === "tool" ? label : `${kind} ${label}`, 32)}${outcome && ` (${outcome})`}`;
    return [node, what, duration(startMs), duration(durationMs)];
  });
  const [header = "", ...lines] = columns([["NODE", "WHAT", "START", "TOOK"], ...rows], [2, 3]);
  const cells = Math.max((process.stdout.columns || 110) - header.length - 3, 10);
  const drawn = spans.map(
    (span, index) => `${lines[index]}  ${paint(styles[span.kind], bar(span, durationMs, cells))}`,
  );
  process.stdout.write(`${[paint("dim", header), ...drawn].join("\n")}\n`);
}

function describeTotals({ spans }: Timeline): string {
  const totals = new Map<SpanKind, number>();
  for (const { kind, durationMs } of spans) totals.set(kind, (totals.get(kind) ?? 0) + durationMs);
  return [...totals]
    .sort(([, a], [, b]) => b - a)
    .map(([kind, ms]) => `${kind} ${duration(ms)}`)
    .join(", ");
}

export async function trace(id: string, flags: JsonFlag & { turn?: number }): Promise<void> {
  const { session, records } = await connect().archive(id);
  const lastPrompt = records.findLast(({ type, seq }) => type === "user_message" && !isHidden(session.hidden, seq));
  const { turn = lastPrompt?.turn ?? session.turn } = flags;
  const ofTurn = records.filter((record) => record.turn === turn);
  if (turn === 0 || ofTurn.length === 0) {
    throw new BatonError(
      "not_found",
      `There is no such turn to trace: the session has had ${counted(session.turn, "turn")}.`,
    );
  }
  const timeline = timelineOf(ofTurn, { nowMs: Date.now(), leftAtMs: session.leftAtMs });
  if (flags.json) return printJson({ sessionId: session.id, turn, ...timeline });
  const ending = ofTurn.find((record) => record.type === "done")?.reason ?? "still going on";
  const rewound = isHidden(session.hidden, ofTurn[0]?.seq ?? 0) ? " (rewound)" : "";
  print(
    `Turn ${turn} of ${session.turn}${rewound} in ${shortId(session.id)}: ${ending}, ${duration(timeline.durationMs)}\n`,
  );
  printWaterfall(timeline);
  print(`\nIn all: ${describeTotals(timeline)}`);
  for (const { childId, label } of timeline.spans)
    if (childId) print(`baton trace ${shortId(childId)} shows ${safeLine(label, 60)}`);
}
