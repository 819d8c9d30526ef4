import { type Attachment, hasCode, type Receipt } from "@baton/protocol";
import { type AgentOf, parseInput } from "@baton/transcript";
import pLimit from "p-limit";
import { navigate } from "wouter/use-browser-location";
import { create } from "zustand";
import { client, explain } from "./client.ts";
import { changeDraft, type Draft, restoreDraft } from "./drafts.ts";

/** How long an accepted message waits to appear on the watch. It never does if another window removes it first. */
const lingerMs = 3000;

/** A message that is shown from the moment it is sent until the session has it. */
export interface Outgoing {
  key: string;
  sessionId: string;
  draft: Draft;
  /** Without the command that it may begin with. */
  text: string;
  /** The newest record when it was sent. */
  after: number;
  accepted?: boolean;
}

export const useOutbox = create<Outgoing[]>(() => []);

/** A send whose answer was lost. Sending the same text again reuses its key, so it can't arrive twice. */
let unanswered: { key: string; sessionId: string; text: string } | undefined;

/** A message must not overtake an earlier one that is still uploading. A command, such as /stop, may. */
const inOrder = pLimit(1);

function replace(key: string, ...entries: Outgoing[]): void {
  useOutbox.setState((outbox) => outbox.flatMap((entry) => (entry.key === key ? entries : [entry])), true);
}

export const settle = (key: string): void => replace(key);

async function upload(sessionId: string, files: File[]): Promise<Attachment[]> {
  const attachments: Attachment[] = [];
  for (const file of files) {
    const bytes = new Uint8Array(await file.arrayBuffer());
    const mediaType = file.type || "application/octet-stream";
    attachments.push(await client.attach(sessionId, { name: file.name, mediaType, bytes }));
  }
  return attachments;
}

/** Sends a message or a command. If that fails, the text goes back into the composer with the cause. */
export async function send(sessionId: string, draft: Draft, after: number, session?: AgentOf): Promise<void> {
  const again = unanswered?.sessionId === sessionId && unanswered.text === draft.text;
  const key = (again && unanswered?.key) || crypto.randomUUID();
  if (again) unanswered = undefined;
  try {
    const input = parseInput(draft.text, session);
    const kind = "action" in input ? input.action.kind : undefined;
    const entry = kind?.$case === "say" && { key, sessionId, draft, after, text: kind.value.text };
    if (entry) useOutbox.setState((outbox) => [...outbox, entry], true);
    const deliver = async (): Promise<Receipt> =>
      client.send(sessionId, draft.text, { key, attachments: await upload(sessionId, draft.files) });
    const receipt = await (entry ? inOrder(deliver) : deliver());
    if (entry) {
      replace(key, { ...entry, accepted: true });
      setTimeout(settle, lingerMs, key);
    } else if (receipt.sessionId !== sessionId) navigate(`/s/${receipt.sessionId}`);
    else changeDraft(sessionId, { note: { text: receipt.message, failed: false } });
  } catch (error) {
    if (hasCode(error, "unavailable")) unanswered = { key, sessionId, text: draft.text };
    settle(key);
    restoreDraft(sessionId, draft, explain(error));
  }
}

addEventListener("pagehide", () => {
  for (const { sessionId, draft, accepted } of useOutbox.getState().toReversed()) {
    if (!accepted) restoreDraft(sessionId, draft);
  }
});
