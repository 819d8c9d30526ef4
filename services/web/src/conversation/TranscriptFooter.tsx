import type { Session } from "@baton/protocol";
import { Clock, Hand, Square } from "lucide-react";
import prettyBytes from "pretty-bytes";
import type { ReactNode } from "react";
import { act } from "../state/client.ts";
import { useCanAct } from "../state/cluster.ts";
import { type LogView, type SessionLog, useLog } from "../state/session-log.ts";
import { Button } from "../ui/buttons.tsx";
import { useEscape } from "../ui/escape.ts";
import { Mark, type MarkProps, running } from "../ui/Mark.tsx";
import { Bubble } from "./messages.tsx";
import { Unsent } from "./Unsent.tsx";

function activityOf({ state, waitingReason, node }: Session, progress: LogView["progress"]): MarkProps {
  if (state === "needs_input") return { icon: Hand, label: "Waiting for an answer", tone: "warn" };
  if (state === "waiting" || waitingReason)
    return { icon: Clock, label: `Waiting: ${waitingReason || "for a node"}`, tone: "warn" };
  if (!progress) return { ...running, label: `Working on ${node}` };
  const { activity, doneBytes, totalBytes } = progress;
  const share = totalBytes > 0 ? `, ${prettyBytes(doneBytes)} of ${prettyBytes(totalBytes)}` : "";
  return { ...running, label: `${node}: ${activity}${share}` };
}

function Activity({ session, log }: { session: Session; log: SessionLog }): ReactNode {
  const progress = useLog(log, (view) => view.progress);
  const { icon, tone, label } = activityOf(session, progress);
  const canAct = useCanAct();
  // A stop names its turn, or the one waiting to begin, so that one delayed by the network can't end a later turn.
  const turn = session.lastDone || session.turn === 0 ? session.turn + 1 : session.turn;
  const stop = (): unknown => act(session.id, { $case: "stop", value: { turn } });
  useEscape(canAct, stop, { lastResort: true });
  return (
    <div className="activity">
      <span aria-hidden>
        <Mark icon={icon} tone={tone} label="" />
      </span>
      <p role="status">{label}</p>
      {canAct && (
        <Button onClick={stop} aria-keyshortcuts="Escape">
          <Square className="solid" /> Stop <kbd aria-hidden>Esc</kbd>
        </Button>
      )}
    </div>
  );
}

/** What follows the log: messages on their way into it, and what the session is doing. */
export function TranscriptFooter({ session, log }: { session: Session; log: SessionLog }): ReactNode {
  return (
    <>
      {session.steers.map(({ id, text }) => (
        <Bubble key={id} text={text} caption="The agent reads this next" />
      ))}
      <Unsent log={log} />
      {session.state !== "idle" && <Activity session={session} log={log} />}
    </>
  );
}
