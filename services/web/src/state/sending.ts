import { type Attachment, BatonError, hasCode, limits, type Session } from "@baton/protocol";
import { type AgentOf, parseInput } from "@baton/transcript";
import { navigate } from "wouter/use-browser-location";
import { client, explain, useToast } from "./client.ts";
import { whenSignedIn } from "./cluster.ts";
import { type Draft, newChat, noteInDraft, restoreDraft } from "./drafts.ts";
import { accept, add, filesOf, type Outgoing, remove, save, unsent, unsentTo } from "./outbox.ts";

/** Where something is sent: a session, or a new chat that `start` will create. */
export interface Destination extends Pick<Outgoing, "sessionId" | "start"> {
  session?: AgentOf & Partial<Pick<Session, "head" | "queue" | "steers">>;
}

/** It may have had its effect. So the same text, sent again, gets the same key. */
let lastFailed: Pick<Outgoing, "key" | "sessionId" | "text"> | undefined;

function keyFor(sessionId: string, text: string): string {
  if (lastFailed?.sessionId !== sessionId || lastFailed.text !== text) return crypto.randomUUID();
  const { key } = lastFailed;
  lastFailed = undefined;
  return key;
}

export const isStarting = ({ sessionId, start }: Destination): boolean => sessionId === start?.key;

async function upload(entry: Outgoing): Promise<Attachment[]> {
  const files = await filesOf(entry);
  if (files.length < entry.files.length)
    throw new BatonError("invalid", "The browser did not keep the files. Attach them again.");
  const attachments: Attachment[] = [];
  for (const file of files) {
    const bytes = new Uint8Array(await file.arrayBuffer());
    const mediaType = file.type || "application/octet-stream";
    attachments.push(await client.attach(entry.sessionId, { name: file.name, mediaType, bytes }));
  }
  return attachments;
}

async function createSession({ sessionId, start }: Outgoing, signal: AbortSignal): Promise<void> {
  const { id } = await client.create(start, { signal });
  for (const entry of unsentTo(sessionId)) save({ ...entry, sessionId: id });
  void drain(id);
}

async function deliver(entry: Outgoing, timeoutMs: number): Promise<void> {
  const { key, sessionId, action } = entry;
  if (isStarting(entry)) return createSession(entry, AbortSignal.timeout(timeoutMs));
  const uploaded = await upload(entry);
  const isMessage = action.$case === "say";
  const kind = isMessage
    ? { ...action, value: { ...action.value, attachments: [...action.value.attachments, ...uploaded] } }
    : action;
  const receipt = await client.act(sessionId, kind, { key, signal: AbortSignal.timeout(timeoutMs) });
  if (isMessage) return accept(entry, receipt.itemId);
  remove(entry);
  noteInDraft(sessionId, receipt.message);
}

/** Puts a refused message back into the composer, and those after it too, since they may depend on it. */
async function giveBack(refused: Outgoing, error: unknown): Promise<void> {
  const isGone = hasCode(error, "not_found");
  const draftId = isStarting(refused) || isGone ? newChat : refused.sessionId;
  lastFailed = refused;
  for (const entry of unsentTo(refused.sessionId).reverse()) {
    restoreDraft(draftId, { text: entry.text, files: await filesOf(entry) }, explain(error));
    remove(entry);
  }
  if (location.pathname !== (draftId === newChat ? "/" : `/s/${draftId}`)) {
    const where = draftId === newChat ? "New chat" : "its session";
    useToast.setState({ message: `A message was not sent, and is back in ${where}. ${explain(error)}` });
  }
}

/** Sends a session's entries in order, for as long as that takes. One tab does so at a time. */
async function drain(sessionId: string, ifAvailable = false): Promise<void> {
  await whenSignedIn;
  await navigator.locks.request(`outbox ${sessionId}`, { ifAvailable }, async (lock) => {
    for (let timeouts = 0; lock; ) {
      const [entry] = unsentTo(sessionId);
      if (!entry) return;
      try {
        // A request can hang on a dead connection while others work. Or it is only slow, so each try gets longer.
        await deliver(entry, limits.webSendTimeoutMs * (timeouts + 1));
      } catch (error) {
        // The page goes to the sign-in, and the entry waits for the user's return.
        if (hasCode(error, "unauthenticated")) return void explain(error);
        if (error instanceof DOMException && error.name === "TimeoutError") timeouts++;
        else if (!hasCode(error, "unavailable")) await giveBack(entry, error);
      }
    }
  });
}

export function enqueue(
  { sessionId, start, session }: Destination,
  { text, files }: Draft,
  action: Outgoing["action"],
): void {
  const waiting = [...(session?.queue ?? []), ...(session?.steers ?? [])];
  const earlier = { head: session?.head ?? 0, itemIds: waiting.map(({ id }) => id) };
  add({ key: keyFor(sessionId, text), sessionId, start, text, action, earlier }, files);
  void drain(sessionId);
}

/**
 * Messages and changes of settings go through the outbox. Any other command, such as /stop or /approve, is about the
 * present moment, so it overtakes them and is never kept for later.
 */
export async function send(to: Destination, draft: Draft): Promise<void> {
  const draftId = isStarting(to) ? newChat : to.sessionId;
  const { text } = draft;
  let key = "";
  try {
    const input = parseInput(text, to.session);
    if ("reply" in input) return noteInDraft(draftId, input.reply);
    const kind = "action" in input ? input.action.kind : undefined;
    if (kind?.$case === "say" || kind?.$case === "update") return enqueue(to, draft, kind);
    if (isStarting(to)) throw new BatonError("invalid", "That command needs a session. Send a message first.");
    key = keyFor(to.sessionId, text);
    const receipt = await client.send(to.sessionId, text, { key });
    if (receipt.sessionId === to.sessionId) noteInDraft(draftId, receipt.message);
    else navigate(`/s/${receipt.sessionId}`);
  } catch (error) {
    if (key) lastFailed = { key, sessionId: to.sessionId, text };
    restoreDraft(draftId, draft, explain(error));
  }
}

/** Takes up what an earlier page, or a tab that has closed, left unsent. */
export function resumeSending(): void {
  const resume = (): void => {
    for (const sessionId of new Set(unsent().map((entry) => entry.sessionId))) void drain(sessionId, true);
  };
  resume();
  setInterval(resume, limits.webPollMs);
}
