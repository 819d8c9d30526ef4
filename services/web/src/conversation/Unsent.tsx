import { Clock } from "lucide-react";
import { type ReactNode, useEffect } from "react";
import { type Outgoing, remove, useOutbox } from "../state/outbox.ts";
import { useSessionList } from "../state/session-list.ts";
import { type LogView, type SessionLog, useLog } from "../state/session-log.ts";
import { FileLabel } from "./Attachments.tsx";
import { Bubble } from "./messages.tsx";

/** A message can arrive on the watch before its receipt gives its id. Until then it is told by its text. */
function hasArrived({ action, earlier, itemId }: Outgoing, { session, items }: LogView): boolean {
  if (action.$case !== "say") return false;
  const { text } = action.value;
  const logged = items.flatMap((item) =>
    item.seq > earlier.head && item.type === "user_message"
      ? { id: item.itemId, text: item.text, truncated: false }
      : [],
  );
  return [...(session?.queue ?? []), ...(session?.steers ?? []), ...logged].some((item) => {
    if (itemId !== undefined) return item.id === itemId;
    return !earlier.itemIds.includes(item.id) && (item.truncated ? text.startsWith(item.text) : item.text === text);
  });
}

export function UnsentMessage({ entry: { action, text, files, itemId } }: { entry: Outgoing }): ReactNode {
  const connected = useSessionList((list) => list.connected);
  const caption = itemId === undefined && (
    <span className={connected ? "unsent soon" : "unsent"}>
      <Clock /> {connected ? "Sending…" : "Not sent yet. It goes when the connection returns."}
    </span>
  );
  return (
    <Bubble text={action.$case === "say" ? action.value.text : text} caption={caption}>
      {[...files.entries()].map(([position, file]) => (
        <span key={position} className="file">
          <FileLabel {...file} />
        </span>
      ))}
    </Bubble>
  );
}

function UntilArrived({ entry, log }: { entry: Outgoing; log: SessionLog }): ReactNode {
  const arrived = useLog(log, (view) => hasArrived(entry, view));
  useEffect(() => {
    if (arrived && entry.itemId !== undefined) remove(entry);
  }, [arrived, entry]);
  return !arrived && <UnsentMessage entry={entry} />;
}

/** The messages that are on their way into a session. The URL may hold only the start of its id. */
export function Unsent({ log }: { log: SessionLog }): ReactNode {
  return useOutbox()
    .filter(({ sessionId }) => sessionId.startsWith(log.id))
    .map((entry) => <UntilArrived key={entry.key} entry={entry} log={log} />);
}
