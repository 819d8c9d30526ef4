import { type Event, isHidden, type SeqRange } from "@baton/protocol";
import { type Span, timelineOf } from "@baton/transcript";
import { ChevronLeft, ChevronRight } from "lucide-react";
import { type ReactNode, useEffect, useMemo, useState } from "react";
import { NodeChip } from "../nodes/NodeChip.tsx";
import type { TabProps } from "../state/inspector.ts";
import { useLog } from "../state/session-log.ts";
import { IconButton } from "../ui/buttons.tsx";
import { duration } from "../ui/format.ts";
import { useLoaded } from "../ui/hooks.ts";

function SpanRow({ span, totalMs }: { span: Span; totalMs: number }): ReactNode {
  const { kind, label, startMs, durationMs, outcome } = span;
  const share = (ms: number): string => `${(100 * ms) / Math.max(totalMs, 1)}%`;
  return (
    <div className="span" title={label.slice(0, 500)}>
      <span className="clip">
        <b>{kind}</b> {outcome && `(${outcome}) `}
        {label.slice(0, 200)}
      </span>
      <span className="track">
        <span className={kind} style={{ left: share(startMs), width: share(durationMs) }} />
      </span>
      <small>{duration(durationMs)}</small>
    </div>
  );
}

/** These types also come between turns, where they carry the number of a turn that may have been rewound. */
function isOfTurn({ type, seq }: Event, hidden: readonly SeqRange[]): boolean {
  return (
    !isHidden(hidden, seq) &&
    !["rewound", "checkpoint", "notice", "node_changed", "compacted", "background_ended"].includes(type)
  );
}

const redrawMs = 500;

/** The time, which moves on only while `isTicking`. */
function useNow(isTicking: boolean): number {
  const [nowMs, setNowMs] = useState(Date.now);
  useEffect(() => {
    const timer = isTicking ? setInterval(() => setNowMs(Date.now()), redrawMs) : undefined;
    return (): void => clearInterval(timer);
  }, [isTicking]);
  return nowMs;
}

export default function Timeline({ session, log }: TabProps): ReactNode {
  const [chosen, choose] = useState<number>();
  const records = useLog(log, (view) => view.records);
  const { hidden } = session;
  const turns = useMemo(
    () => [...new Set(records.filter((record) => isOfTurn(record, hidden)).map((record) => record.turn))],
    [records, hidden],
  );
  const turn = chosen !== undefined && turns.includes(chosen) ? chosen : (turns.at(-1) ?? 0);
  const [previous, next] = [turns.findLast((each) => each < turn), turns.find((each) => each > turn)];
  // It reads until it has the whole turn, and knows which one came before.
  const isEnough = (oldest: Event): boolean => isOfTurn(oldest, hidden) && (turn === 0 || oldest.turn < turn);
  const { failure } = useLoaded((signal) => log.readBack((oldest) => signal.aborted || isEnough(oldest)), turn);
  const ofTurn = useMemo(() => records.filter((record) => record.turn === turn), [records, turn]);
  const { leftAtMs } = session;
  const nowMs = useNow(turn === session.turn && session.lastDone === undefined);
  const { spans, durationMs } = useMemo(() => timelineOf(ofTurn, { nowMs, leftAtMs }), [ofTurn, nowMs, leftAtMs]);
  if (turn === 0) return <p className="empty">Send a message, and this shows where its time went.</p>;
  const prompt = ofTurn.find((record) => record.type === "user_message");
  return (
    <>
      <div className="actions">
        <h2 className="grow">
          Turn {turn} of {session.turn} <small>{spans.length > 0 && `· ${duration(durationMs)}`}</small>
        </h2>
        <IconButton
          icon={ChevronLeft}
          label="Previous turn"
          repeatable
          disabled={previous === undefined}
          onClick={(): void => choose(previous)}
        />
        <IconButton
          icon={ChevronRight}
          label="Next turn"
          repeatable
          disabled={next === undefined}
          onClick={(): void => choose(next === turns.at(-1) ? undefined : next)}
        />
      </div>
      <small className="clip">{failure ?? prompt?.text.slice(0, 200)}</small>
      <ol className="waterfall" aria-label="Timeline">
        {[...spans.entries()].map(([position, span]) => (
          <li key={position}>
            {span.node && span.node !== spans[position - 1]?.node && <NodeChip name={span.node} />}
            <SpanRow span={span} totalMs={durationMs} />
          </li>
        ))}
      </ol>
    </>
  );
}
