import { BatonError, type Session } from "@baton/protocol";
import { parseInput } from "@baton/transcript";
import type { Context } from "./context.ts";
import { fileOf } from "./files.ts";
import type { PairedChat } from "./paired-chat.ts";
import type { Message } from "./prompts.ts";
import { lastReply, nameOf, shortId } from "./sessions.ts";

interface Invocation {
  context: Context;
  paired: PairedChat;
  rest: string;
  key: string;
}

type Command = (invocation: Invocation) => Promise<Message[]>;

const chatHelp = `/sessions [TEXT]
    List recent sessions, or search them
/attach ID
    Follow that session, and talk to it
/last
    Repeat the latest reply
/file PATH
    Send a file of the workspace, as the last turn left it
/mute, /unmute
    Turn notices about other sessions off or on`;

async function followed({ context: { client }, paired: { chat } }: Invocation): Promise<Session | undefined> {
  return chat.sessionId ? client.api.sessions.get({ sessionId: chat.sessionId }) : undefined;
}

async function sessions({ context, paired, rest }: Invocation): Promise<Message[]> {
  const page = await context.client.api.sessions.list({ search: rest, limit: 10 });
  const lines = page.sessions.map((session) => {
    const here = session.id === paired.chat.sessionId ? ", this chat" : "";
    return `${shortId(session)} ${session.title || "Untitled"} (${session.state.replace("_", " ")}${here})`;
  });
  return [
    { text: lines.length > 0 ? `${lines.join("\n")}\n\n/attach ID follows one.` : "There are no such sessions." },
  ];
}

async function attach({ context: { client }, paired, rest }: Invocation): Promise<Message[]> {
  if (!rest) return [{ text: "Usage: /attach ID. /sessions lists the ids." }];
  const session = await client.api.sessions.get({ sessionId: rest });
  if (session.parentId)
    throw new BatonError("invalid", `That is a subagent. Attach to its parent, ${session.parentId}.`);
  const last = await lastReply(client, session);
  if (session.id !== paired.chat.sessionId) paired.follow(session.id, session.head);
  return [{ text: `Following ${nameOf(session)}.\n\n${last}`.trim(), markdown: true }];
}

async function last(invocation: Invocation): Promise<Message[]> {
  const session = await followed(invocation);
  const text = session && (await lastReply(invocation.context.client, session));
  return [{ text: text || "There is no reply yet.", markdown: true }];
}

async function file(invocation: Invocation): Promise<Message[]> {
  const { context, rest } = invocation;
  if (!context.platform.sendFile) return [{ text: "Baton can't send files on this platform." }];
  if (!rest) return [{ text: "Usage: /file PATH" }];
  const session = await followed(invocation);
  const lastEnded = session ? session.turn - (session.state === "idle" ? 0 : 1) : 0;
  if (!session || lastEnded < 1) return [{ text: "No turn has ended in this chat yet." }];
  const path = rest.slice(0, 1000);
  return [{ text: path, file: fileOf(session, lastEnded, path) }];
}

async function startNew(invocation: Invocation): Promise<Message[]> {
  const { context, paired, rest, key } = invocation;
  const { client, template } = context;
  const session = await followed(invocation);
  // The settings of a session begun elsewhere are not this channel's.
  const sessionId =
    session?.owner === context.user && (session.platform === template.platform || template.resumeSessionId)
      ? (await client.send(session.id, `/new ${rest}`, { key })).sessionId
      : (await client.create({ ...template, resumeSessionId: "", key })).id;
  paired.follow(sessionId, 0);
  return [{ text: `Started session ${sessionId}.` }];
}

async function fork(invocation: Invocation): Promise<Message[]> {
  const { context, paired, rest, key } = invocation;
  const session = await followed(invocation);
  if (!session) return [{ text: "There are no messages yet." }];
  const { sessionId, after, message } = await context.client.send(session.id, `/fork ${rest}`, { key });
  if (sessionId !== session.id) paired.follow(sessionId, after);
  return [{ text: message }];
}

function mute(muted: boolean): Command {
  return async ({ paired }) => {
    paired.chat.muted = muted;
    return [{ text: muted ? "Notices about other sessions are off. /unmute turns them on." : "Notices are on." }];
  };
}

async function help(): Promise<Message[]> {
  const input = parseInput("/help");
  return [{ text: `${chatHelp}\n${"reply" in input ? input.reply : ""}` }];
}

/** The commands that are about the chat. The coordinator executes all others. */
export const chatCommands: ReadonlyMap<string, Command> = new Map(
  Object.entries({
    sessions,
    attach,
    last,
    file,
    help,
    start: help,
    new: startNew,
    fork,
    mute: mute(true),
    unmute: mute(false),
  }),
);
