import { EventEmitter, once } from "node:events";
import { posix } from "node:path";
import { BatonError, type Chat, hasCode, limits, Outgoing } from "@baton/protocol";
import delay, { clearDelay } from "delay";
import type { Context } from "./context.ts";
import { loadFile } from "./files.ts";
import type { Change } from "./lease.ts";
import { hasOutcome, pauseAfter } from "./platform.ts";
import type { Message } from "./prompts.ts";
import { splitMessage } from "./split.ts";

/** Telegram allows a chat about one message a second, and short bursts. */
const pace = { gapMs: 1000, burst: 3 };
/** Both platforms drop a typing sign after some seconds. */
const preview = { gapMs: 700, refreshMs: 4500 };

/** A message that is refused each time that the person writes is itself at fault, and must not hold up the rest. */
const maxBlocks = 2;

/** Takes the place of a message that can't be sent, or that may have been. */
const deliveryWarning = {
  text: "A message to you may not have arrived. /last repeats the latest reply.",
  markdown: false,
  buttons: [],
  file: undefined,
  repeatable: true,
};
const tooLong = "The rest is too long for a chat. The web UI and `baton watch` have all of it.";

/** Sends one chat's messages, in order, and between them shows what the agent is writing. */
export class Outbox {
  readonly #context: Context;
  readonly #chat: Chat;
  readonly #queue: Outgoing[];
  readonly #progress = new EventEmitter();
  #idle?: Promise<void>;
  #blocked = false;
  /** Counts the person's messages, to notice one that comes during a send. */
  #heard = 0;
  #failures = 0;
  #blocks = 0;
  #nextSendAt = 0;
  #draft?: string;
  #shown = { draft: "", at: Number.NEGATIVE_INFINITY };

  constructor(context: Context, chat: Chat, stored: Outgoing[]) {
    this.#context = context;
    this.#chat = chat;
    this.#queue = stored;
    context.spawn(this.#run());
  }

  get isFull(): boolean {
    return this.#queue.length >= limits.maxChatOutbox;
  }

  async room(signal: AbortSignal): Promise<void> {
    while (this.isFull) await once(this.#progress, "finished", { signal });
  }

  /** Stores the messages, the chat as it is now and `change` in one transaction, so that none is ever made twice. */
  post(messages: readonly Message[], change: Change = {}): Promise<unknown> {
    const outbox = messages.flatMap((message) => this.#partsOf(message));
    this.#queue.push(...outbox);
    this.#wake();
    return this.#context.lease.commit({ ...change, chats: [this.#chat], outbox });
  }

  /** The reply so far, which may be empty, or undefined when the agent is not at work. */
  showPartialReply(draft: string | undefined): void {
    this.#draft = draft;
    this.#wake();
  }

  /** Resumes sending, because the person has written again. */
  unblock(): void {
    this.#heard++;
    this.#blocked = false;
    this.#wake();
  }

  #wake(): void {
    if (this.#idle) clearDelay(this.#idle);
  }

  #partsOf({ text, buttons, ...message }: Message): Outgoing[] {
    const parts: string[] = [];
    for (const part of splitMessage(text.toWellFormed(), this.#context.platform.maxMessageChars)) {
      if (parts.push(parts.length < limits.maxReplyParts ? part : tooLong) > limits.maxReplyParts) break;
    }
    return parts.map((part, index) =>
      Outgoing.create({
        ...message,
        text: part,
        buttons: index === parts.length - 1 ? buttons : [],
        chatId: this.#chat.id,
        position: this.#context.nextPosition(),
      }),
    );
  }

  async #run(): Promise<never> {
    const { signal } = this.#context.lease;
    for (;;) {
      signal.throwIfAborted();
      const [next] = this.#blocked ? [] : this.#queue;
      const waitMs = next ? 0 : this.#previewDueAt() - performance.now();
      if (next) await this.#send(next);
      else if (waitMs <= 0) await this.#preview(this.#draft ?? "");
      else {
        this.#idle = delay(Math.min(waitMs, 60_000), { signal });
        await this.#idle;
      }
    }
  }

  #previewDueAt(): number {
    if (this.#draft === undefined || this.#blocked) return Number.POSITIVE_INFINITY;
    const changed = this.#draft !== this.#shown.draft;
    // The first words don't wait behind the typing sign.
    if (changed && !this.#shown.draft) return 0;
    return this.#shown.at + (changed ? preview.gapMs : preview.refreshMs);
  }

  async #preview(draft: string): Promise<void> {
    const { lease, platform } = this.#context;
    this.#shown = { draft, at: performance.now() };
    await lease.confirm();
    await platform.preview(this.#chat, draft).catch(async (error) => {
      if (hasOutcome(error, "retry")) await delay(error.retryAfterMs, { signal: lease.signal });
    });
  }

  async #send(message: Outgoing): Promise<void> {
    const { lease, platform, report } = this.#context;
    // Neither platform promises to drop a repeat.
    if (message.attempted && !message.repeatable) Object.assign(message, deliveryWarning);
    const bytes = await this.#load(message);
    await this.#keepPace();
    message.attempted = true;
    await lease.commit({ outbox: [message] });
    await lease.confirm();
    const heard = this.#heard;
    try {
      if (bytes) await platform.sendFile?.(this.#chat, posix.basename(message.text), bytes);
      else await platform.send(this.#chat, message);
    } catch (error) {
      report(error);
      if (hasOutcome(error, "blocked")) this.#blocked = heard === this.#heard;
      const hopeless = hasOutcome(error, "rejected") || (hasOutcome(error, "blocked") && ++this.#blocks > maxBlocks);
      if (!hopeless) return this.#retryLater(message, error);
      if (message.text !== deliveryWarning.text)
        return this.#retryLater(Object.assign(message, deliveryWarning), error);
    }
    this.#failures = this.#blocks = 0;
    this.#queue.shift();
    this.#progress.emit("finished");
    await lease.commit({ finishedPositions: [message.position] });
  }

  /** The content of the message's file. If there is none to be had, the message becomes a note that says why. */
  async #load(message: Outgoing): Promise<Uint8Array | undefined> {
    const { file } = message;
    try {
      return file && (await loadFile(this.#context.client, file));
    } catch (error) {
      if (hasCode(error, "not_held", "unauthenticated") || !(error instanceof BatonError)) throw error;
      Object.assign(message, { file: undefined, text: `Can't send ${file?.path.slice(-200)}. ${error.message}` });
      return undefined;
    }
  }

  async #keepPace(): Promise<void> {
    const waitMs = this.#nextSendAt - pace.gapMs * (pace.burst - 1) - performance.now();
    if (waitMs > 0) await delay(waitMs, { signal: this.#context.lease.signal });
    this.#nextSendAt = Math.max(this.#nextSendAt, performance.now()) + pace.gapMs;
  }

  async #retryLater(message: Outgoing, error: unknown): Promise<void> {
    const { lease } = this.#context;
    message.attempted = !hasOutcome(error, "retry", "blocked");
    await lease.commit({ outbox: [message] });
    if (!hasOutcome(error, "blocked")) await delay(pauseAfter(error, this.#failures++), { signal: lease.signal });
  }
}
