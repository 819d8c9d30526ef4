import type { Session } from "@baton/protocol";
import { type Span, timelineOf } from "@baton/transcript";
import { ChevronLeft, ChevronRight } from "lucide-react";
import { type ReactNode, useMemo, useState } from "react";
import { NodeChip } from "../nodes/NodeChip.tsx";
import { type SessionLog, useLog } from "../state/session-log.ts";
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

export function Timeline({ session, log }: { session: Session; log: SessionLog }): ReactNode {
  const [chosen, choose] = useState<number>();
  const turn = chosen ?? session.turn;
  const { failure } = useLoaded((signal) => log.readBack((oldest) => signal.aborted || oldest.turn < turn), turn);
  const records = useLog(log, (view) => view.records);
  const ofTurn = useMemo(() => records.filter((record) => record.turn === turn), [records, turn]);
  const { spans, durationMs } = useMemo(() => timelineOf(ofTurn), [ofTurn]);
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
          disabled={turn === 1}
          onClick={(): void => choose(turn - 1)}
        />
        <IconButton
          icon={ChevronRight}
          label="Next turn"
          disabled={turn >= session.turn}
          onClick={(): void => choose(turn + 1 < session.turn ? turn + 1 : undefined)}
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
