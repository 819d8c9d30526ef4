import type { Pending } from "@baton/protocol";
import { type ReactNode, useEffect, useMemo, useRef } from "react";
import { TurnEnd } from "../history/TurnEnd.tsx";
import { useCanAct } from "../state/cluster.ts";
import { type SessionLog, useLog } from "../state/session-log.ts";
import { Button } from "../ui/buttons.tsx";
import { activityOf } from "./call-look.ts";
import { AsideRow, Reply, UserMessage } from "./messages.tsx";
import { type Row, rowsOf } from "./rows.ts";
import { ToolCallGroup } from "./ToolCallGroup.tsx";

const nothingPending: Pending[] = [];

/** A button that loads earlier records, and does so by itself when scrolled into view. */
function Earlier({ log, shownFrom }: { log: SessionLog; shownFrom: number }): ReactNode {
  const button = useRef<HTMLButtonElement>(null);
  // An observer reports only changes, so each page gets a new one. The button may never have left the view.
  useEffect(() => {
    if (shownFrom <= 1) return;
    const observer = new IntersectionObserver((entries) => entries.at(-1)?.isIntersecting && log.showEarlier());
    if (button.current) observer.observe(button.current);
    return (): void => observer.disconnect();
  }, [log, shownFrom]);
  if (shownFrom <= 1) return null;
  return (
    <Button ref={button} className="earlier" onClick={(): Promise<void> => log.showEarlier()}>
      Show earlier messages
    </Button>
  );
}

/** A `nested` one is a subagent's. Its approvals and questions are put to the user on its parent's row. */
export function Transcript({ log, nested }: { log: SessionLog; nested?: boolean }): ReactNode {
  const { items, draft, head, session, shownFrom } = useLog(log, (view) => view);
  const isOwn = session !== undefined && !session.parentId;
  const canAct = useCanAct("own") && isOwn;
  const canContinue = canAct && session.state === "idle";
  const logged = useMemo(() => rowsOf(items), [items]);
  const latest = logged.findLast(({ kind }) => kind !== "turn-end");
  // The reply being written has the key of the record that it will become, and so keeps its place and state.
  const writing: Row[] =
    draft.text || draft.thinking ? [{ seq: head + 1, kind: "reply", ...draft, streaming: true }] : [];

  function draw(row: Row): ReactNode {
    switch (row.kind) {
      case "user":
        return <UserMessage key={row.seq} message={row.message} canEdit={canContinue} />;
      case "reply":
        return <Reply key={row.seq} text={row.text} thinking={row.thinking} streaming={row.streaming} />;
      case "aside":
        return <AsideRow key={row.seq} event={row.event} latest={canContinue && row === latest} />;
      case "turn-end":
        return (
          isOwn && (
            <TurnEnd
              key={`end ${row.seq}`}
              sessionId={log.id}
              turn={row.turn}
              canFork={canAct}
              canRewind={canContinue}
            />
          )
        );
      case "calls": {
        const open = row.calls.some(({ result }) => !result);
        const pending = (open && !nested && session?.pending) || nothingPending;
        return (
          <ToolCallGroup key={row.seq} calls={row.calls} activity={activityOf(row.calls, session)} pending={pending} />
        );
      }
    }
  }

  return (
    <>
      <Earlier log={log} shownFrom={shownFrom} />
      {[...logged, ...writing].map(draw)}
    </>
  );
}
