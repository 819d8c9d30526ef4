import { type Attachment, BatonError, hasCode, type Incoming, type Incoming_File } from "@baton/protocol";
import delay from "delay";
import { chatCommands } from "./commands.ts";
import type { Context } from "./context.ts";
import type { PairedChat } from "./paired-chat.ts";
import { hasOutcome, pauseAfter } from "./platform.ts";
import type { Message } from "./prompts.ts";
import { quoted } from "./split.ts";

const downloadAttempts = 4;

async function download({ platform, lease, report }: Context, file: Incoming_File): Promise<Uint8Array> {
  for (let failures = 0; ; failures++) {
    try {
      return await platform.download(file, lease.signal);
    } catch (error) {
      lease.signal.throwIfAborted();
      if (!hasOutcome(error, "retry", "unknown") || failures + 1 === downloadAttempts) {
        throw new BatonError("invalid", `Can't get ${file.name}, so your message was not passed on. ${report(error)}`);
      }
      await delay(pauseAfter(error, failures), { signal: lease.signal });
    }
  }
}

async function say(context: Context, paired: PairedChat, message: Incoming, key: string): Promise<Message[]> {
  const { client, template, lease } = context;
  const { chat, outbox } = paired;
  if (!chat.sessionId) {
    const { id, head } = await client.create({ ...template, key });
    paired.follow(id, head);
    await outbox.post([]);
  }
  const { sessionId } = chat;
  const attachments: Attachment[] = [];
  const isCommand = message.text.trimStart().startsWith("/");
  for (const file of isCommand ? message.files : [...message.quotedFiles, ...message.files]) {
    const name = file.name
      .replace(/\p{Cc}/gu, " ")
      .slice(-200)
      .toWellFormed();
    attachments.push(await client.attach(sessionId, { ...file, name, bytes: await download(context, file) }));
  }
  const text = message.quote && !isCommand ? `${quoted(message.quote)}\n\n${message.text}` : message.text;
  const wasIdle = (paired.session?.state ?? "idle") === "idle";
  await lease.confirm();
  const receipt = await client.send(sessionId, text, { key, attachments });
  // The reply itself shows that a prompt has run.
  return receipt.itemId && wasIdle && !paired.session?.queueHeld ? [] : [{ text: receipt.message }];
}

async function perform(context: Context, paired: PairedChat, message: Incoming): Promise<Message[]> {
  const { client, lease } = context;
  const { text, files, answer } = message;
  const key = `${lease.id.channelId} ${message.id}`;
  await lease.confirm();
  if (answer) return [{ text: (await client.api.sessions.act({ ...answer, key })).message }];
  if (message.button) return [{ text: "That no longer waits: it was answered or cancelled." }];
  if (!text.trim() && files.length === 0)
    return [{ text: "Baton reads text, images and files, and that was none of them." }];
  const [, name = "", rest = ""] = /^\/(\w+)(?:\s+(.*))?$/s.exec(text.trim()) ?? [];
  const command = chatCommands.get(name.toLowerCase());
  return command ? command({ context, paired, rest, key }) : say(context, paired, message, key);
}

/** Does what a stored message asks. Every effect is keyed by the message's id, so a restart half way repeats none. */
export async function handle(context: Context, paired: PairedChat, message: Incoming): Promise<void> {
  const replies = await context.lease
    .persist(() => perform(context, paired, message))
    .catch((error): Message[] => {
      if (hasCode(error, "not_held", "unauthenticated") || !(error instanceof BatonError)) throw error;
      return [{ text: error.message }];
    });
  await paired.outbox.post(replies, { handledIds: [message.id] });
}
