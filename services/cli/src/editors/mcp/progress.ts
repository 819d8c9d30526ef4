import type { Client } from "@baton/client";
import { type Event, type Session, safeLine } from "@baton/protocol";
import { describeStatusEvent, keyArgument } from "@baton/transcript";

/** What fits in a caller's context many times over. The end is kept, since the answer is there. */
const maxLogChars = 20_000;

export interface Progress {
  session_id: string;
  state: Session["state"];
  node: string;
  /** What happened since `after`. */
  log: string;
  /** The `after` of the next watch. */
  cursor: number;
  next: string;
}

function lineOf(record: Event): string {
  switch (record.type) {
    case "user_message":
      return `user: ${safeLine(record.text, 200)}`;
    case "assistant_message":
      return record.text.trim() && `agent: ${record.text}`;
    case "tool_use_start":
      return `call: ${safeLine(`${record.name} ${keyArgument(record.input)}`, 200)}`;
    case "tool_result":
      return `  ${record.backgroundId ? "still running" : record.status}: ${safeLine(record.output, 300)}`;
    case "background_ended":
    case "node_changed":
    case "checked":
    case "pushed":
    case "notice":
    case "error":
    case "done":
      return describeStatusEvent(record);
    default:
      return "";
  }
}

function nextStep({ id, state, pending: [call], waitingReason, lastDone }: Session): string {
  if (call?.kind === "approval") {
    return `Only the user can approve this call: ${call.summary}\nAsk them to run \`baton send ${id} /approve\`.`;
  }
  if (call) return `It asks, for answer_question: ${JSON.stringify(call.questions)}`;
  if (state === "idle") return lastDone ? `The turn has ended: ${lastDone}.` : "It has had no prompt yet.";
  return `${state === "waiting" ? `Waiting: ${waitingReason}` : "It is still working."} Call watch_session with the cursor.`;
}

/** Reads the log after `after`, until the session rests or needs someone, or the time is up. */
export async function watchProgress(
  client: Client,
  sessionId: string,
  { after, waitMs, signal }: { after: number; waitMs: number; signal: AbortSignal },
): Promise<Progress> {
  let session = await client.api.sessions.get({ sessionId }, { signal });
  const { head } = session;
  const rests = (): boolean => session.state === "idle" || session.state === "needs_input";
  let cursor = Math.min(after, head);
  let log = "";
  const stop = new AbortController();
  const deadline = Date.now() + waitMs;
  // What is already stored is read whole, however short the wait.
  const isOver = (): boolean => (cursor >= head && Date.now() >= deadline) || (rests() && cursor >= session.head);
  const timer = setTimeout(() => cursor >= head && stop.abort(), waitMs + 1);
  signal.addEventListener("abort", () => stop.abort());
  try {
    for await (const event of isOver() ? [] : client.watch(session.id, { after: cursor, signal: stop.signal })) {
      // A watch may open with the state from just before the last request.
      if (event.type === "session_updated" && event.session?.state !== session.state) {
        session = await client.api.sessions.get({ sessionId }, { signal });
      }
      cursor = Math.max(cursor, event.seq);
      const line = event.seq > 0 && lineOf(event);
      if (line) log += `${line}\n`;
      if (log.length > maxLogChars) log = `…${log.slice(-maxLogChars)}`;
      if (isOver()) break;
    }
  } catch (error) {
    if (!stop.signal.aborted) throw error;
  } finally {
    clearTimeout(timer);
  }
  return { session_id: session.id, state: session.state, node: session.node, log, cursor, next: nextStep(session) };
}
