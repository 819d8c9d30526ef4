import type { Session } from "@baton/protocol";
import { Clock, Hand, Square } from "lucide-react";
import prettyBytes from "pretty-bytes";
import { type ReactNode, useEffect } from "react";
import { act } from "../state/client.ts";
import { useCanAct } from "../state/cluster.ts";
import { type Outgoing, settle, useOutbox } from "../state/outbox.ts";
import { type LogView, type SessionLog, useLog } from "../state/session-log.ts";
import { Button } from "../ui/buttons.tsx";
import { useKey } from "../ui/hooks.ts";
import { Mark, type MarkProps, running } from "../ui/Mark.tsx";
import { FileLabel } from "./Attachments.tsx";
import { Bubble } from "./messages.tsx";

/** Matches by text, since the message can arrive on the watch before the receipt gives its id. */
function hasArrived({ text, after }: Outgoing, { session, items }: LogView): boolean {
  const waiting = [...(session?.queue ?? []), ...(session?.steers ?? [])];
  return (
    waiting.some((item) => (item.truncated ? text.startsWith(item.text) : item.text === text)) ||
    items.some((item) => item.seq > after && item.type === "user_message" && item.text === text)
  );
}

function Sending({ entry, log }: { entry: Outgoing; log: SessionLog }): ReactNode {
  const arrived = useLog(log, (view) => hasArrived(entry, view));
  useEffect(() => {
    if (arrived && entry.accepted) settle(entry.key);
  }, [arrived, entry]);
  if (arrived) return null;
  return (
    <Bubble text={entry.text}>
      {[...entry.draft.files.entries()].map(([position, { name, size }]) => (
        <span key={position} className="file">
          <FileLabel name={name} size={size} />
        </span>
      ))}
    </Bubble>
  );
}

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
  useKey((event) => {
    const closesSomething = document.querySelector("dialog[open], :popover-open, select:focus-within");
    if (canAct && event.key === "Escape" && !event.repeat && !closesSomething) stop();
  });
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
  const outbox = useOutbox().filter(({ sessionId }) => sessionId === session.id);
  return (
    <>
      {session.steers.map(({ id, text }) => (
        <Bubble key={id} text={text} caption="The agent reads this next" />
      ))}
      {outbox.map((entry) => (
        <Sending key={entry.key} entry={entry} log={log} />
      ))}
      {session.state !== "idle" && <Activity session={session} log={log} />}
    </>
  );
}
