import { type Chat, type Event, hasCode, type Incoming, limits, type Outgoing, type Session } from "@baton/protocol";
import { describeStatusEvent } from "@baton/transcript";
import type { Context } from "./context.ts";
import { fileOf, filesIn } from "./files.ts";
import { Outbox } from "./outbox.ts";
import { answerIn, isLateReply, lastNumberOf, type Message, promptFor, promptId, showPrompt } from "./prompts.ts";

/** What a chat is told of a record. Calls, retries and the first placement would only crowd it. */
function textOf(event: Event): string {
  switch (event.type) {
    case "assistant_message":
      return event.text.trim() && event.text;
    case "node_changed":
      return event.reason === "placed" ? "" : describeStatusEvent(event);
    case "compacted":
    case "rewound":
    case "checked":
    case "pushed":
    case "notice":
    case "error":
    case "done":
      return describeStatusEvent(event);
    default:
      return "";
  }
}

/** One paired chat, and the delivery to it of the session that it follows. */
export class PairedChat {
  /** After a change, call `outbox.post` before any await, to store it. */
  readonly chat: Chat;
  readonly outbox: Outbox;
  /** The followed session, as last seen. */
  session?: Session;
  readonly context: Context;
  #following = new AbortController();

  constructor(context: Context, chat: Chat, unsent: Outgoing[]) {
    this.context = context;
    this.chat = chat;
    this.outbox = new Outbox(context, chat, unsent);
    context.lease.signal.addEventListener("abort", () => this.#following.abort());
    this.#start();
  }

  /** From now on follows that session, after `seq`. With an empty id, the next message starts a new one. */
  follow(sessionId: string, seq: number): void {
    // Its open prompts are shown again.
    const prompts = this.chat.prompts.filter((prompt) => prompt.sessionId !== sessionId);
    Object.assign(this.chat, { sessionId, seq, prompts, waitingReason: "", replyFiles: [] });
    this.session = undefined;
    this.outbox.showPartialReply(undefined);
    this.#start();
  }

  /** Notes that the person has written, and binds what they wrote to the prompt that it answers. */
  receive(message: Incoming): Incoming {
    const { chat } = this;
    const { hasButtons } = this.context.platform;
    const answer = answerIn(message, chat, hasButtons);
    // Without buttons, a number that matches no open prompt is treated like the press of an expired button.
    const button = !answer && !hasButtons && isLateReply(message, chat) ? message.text : message.button;
    chat.replyToken = message.replyToken || chat.replyToken;
    chat.lastNumber = 0;
    return { ...message, answer, button };
  }

  /** Forgets the session's prompts that no longer wait. True if there were any. */
  settlePrompts({ id, pending }: Pick<Session, "id" | "pending">): boolean {
    const waiting = pending.map(promptId);
    const before = this.chat.prompts;
    this.chat.prompts = before.filter((prompt) => prompt.sessionId !== id || waiting.includes(prompt.id));
    return this.chat.prompts.length < before.length;
  }

  unshownCalls({ pending }: Session): Session["pending"] {
    return pending.filter((call) => !this.chat.prompts.some(({ id }) => id === promptId(call)));
  }

  /** Opens a prompt for each pending call that has none, and returns the messages to post. */
  openPrompts(session: Session, heading = ""): Message[] {
    return this.unshownCalls(session).map((call) => {
      const prompt = promptFor(session.id, call, this.chat);
      this.chat.lastNumber = lastNumberOf(prompt);
      this.chat.prompts.push(prompt);
      return showPrompt(prompt, call, heading, this.context.platform.hasButtons);
    });
  }

  #start(): void {
    this.#following.abort();
    this.#following = new AbortController();
    const { signal } = this.#following;
    const { sessionId } = this.chat;
    if (!sessionId || this.context.lease.signal.aborted) return;
    const following = this.#deliver(signal).catch((error) => {
      if (signal.aborted) return undefined;
      if (!hasCode(error, "not_found")) throw error;
      this.settlePrompts({ id: sessionId, pending: [] });
      this.follow("", 0);
      return this.outbox.post([
        {
          text: "This chat's session was deleted, or is no longer shared with you. Your next message starts a new one.",
        },
      ]);
    });
    this.context.spawn(following);
  }

  async #deliver(signal: AbortSignal): Promise<void> {
    const { client, platform } = this.context;
    const { chat, outbox } = this;
    let seq = chat.seq;
    let draft = "";
    let unshown: Session | undefined;
    // Not yet in the outbox, so `chat.seq` stays before them and a restart reads them again.
    const texts: string[] = [];

    for await (const event of client.watch(chat.sessionId, { after: seq, signal })) {
      await outbox.room(signal);
      signal.throwIfAborted();
      if (event.type === "session_updated") this.session = unshown = event.session;
      if (event.type === "text_delta") draft += event.text;
      if (event.seq > 0) [seq, draft] = [event.seq, ""];
      const text = textOf(event);
      if (text) texts.push(text);

      const messages: Message[] = [];
      let settled = false;
      // A watch opens with the state, which must wait for the records that led to it.
      if (unshown && unshown.head <= seq) {
        settled = this.settlePrompts(unshown);
        messages.push(...this.#waitingNotice(unshown), ...this.openPrompts(unshown));
        unshown = undefined;
      }
      const due = !platform.rationsReplies || event.type === "done" || this.session?.state === "idle";
      if (texts.length > 0 && (due || messages.length > 0)) {
        messages.unshift({ text: texts.splice(0).join("\n\n"), markdown: true });
      }
      messages.push(...this.#filesAfter(event));
      if (texts.length === 0) chat.seq = seq;
      const working = this.session?.state === "running" && !text && event.type !== "done";
      outbox.showPartialReply(working ? (platform.rationsReplies ? "" : draft) : undefined);
      if (messages.length > 0 || settled) await outbox.post(messages);
    }
  }

  /** The files that a turn's replies name are sent when it ends, since only then are they in a checkpoint. */
  #filesAfter(event: Event): Message[] {
    const { chat, session } = this;
    if (event.type === "assistant_message" && this.context.platform.sendFile)
      chat.replyFiles = [...new Set([...chat.replyFiles, ...filesIn(event.text)])].slice(-limits.maxReplyFiles);
    if (event.type !== "done" || !session) return [];
    return chat.replyFiles.splice(0).map((path) => ({ text: path, file: fileOf(session, event.turn, path) }));
  }

  #waitingNotice({ state, waitingReason }: Session): Message[] {
    const told = this.chat.waitingReason;
    this.chat.waitingReason = state === "waiting" ? waitingReason : "";
    return this.chat.waitingReason && !told ? [{ text: `Waiting: ${waitingReason}` }] : [];
  }
}
