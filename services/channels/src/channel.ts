import type { Client } from "@baton/client";
import { BotLogin, type ChannelState, Chat, CreateRequest, type Incoming, messageOf } from "@baton/protocol";
import delay from "delay";
import type { Logger } from "pino";
import type { Context } from "./context.ts";
import { handle } from "./handle.ts";
import type { Lease } from "./lease.ts";
import { Notices } from "./notices.ts";
import { PairedChat } from "./paired-chat.ts";
import { codeIn } from "./pairing.ts";
import { type Platform, pauseAfter } from "./platform.ts";
import { Telegram } from "./telegram/telegram.ts";
import { WeChat } from "./wechat/wechat.ts";

const welcome = "Paired. Send a message to start a session, or /help for the commands.";
/** Avoids a busy loop if a server answers every poll at once with nothing. */
const minEmptyPollMs = 200;

function platformFor(login: BotLogin): Platform {
  return login.platform === "telegram" ? new Telegram(login) : new WeChat(login);
}

/** One bot, for as long as one lease on it lasts. It starts from the stored state, so it can stop at any point. */
export class RunningChannel {
  readonly #context: Context;
  readonly #pairedChats = new Map<string, PairedChat>();
  /** For each chat, the handling of its newest message. */
  readonly #handling = new Map<string, Promise<void>>();
  readonly #unhandledIds = new Set<string>();
  readonly #tasks = new Set<Promise<unknown>>();

  constructor(client: Client, lease: Lease, state: ChannelState, log: Logger) {
    const { login = BotLogin.create(), name: channel } = state;
    let position = state.outbox.at(-1)?.position ?? 0;
    let logged = "";
    const context: Context = {
      client,
      lease,
      platform: platformFor(login),
      template: CreateRequest.create(state.session),
      nextPosition: () => ++position,
      report(cause): string {
        const error = messageOf(cause)
          .replaceAll(login.token, "[token]")
          .replace(/\p{Cc}/gu, " ")
          .slice(0, 500);
        if (error !== logged) log.warn({ channel }, error);
        logged = error;
        void lease.commit({ error });
        return error;
      },
      spawn: (task): void => {
        const settled = task.catch((error) => lease.end(error)).finally(() => this.#tasks.delete(settled));
        this.#tasks.add(settled);
      },
    };
    this.#context = context;
    for (const chat of state.chats) {
      const unsent = state.outbox.filter(({ chatId }) => chatId === chat.id);
      this.#pairedChats.set(chat.id, new PairedChat(context, chat, unsent));
    }
    for (const message of state.inbox) this.#handleInOrder(message);
    context.spawn(this.#poll(state.cursor));
    context.spawn(new Notices(context, this.#pairedChats, state.noticedAtMs).run());
  }

  /** Resolves once the lease has ended and the outcome of any send in flight is stored. */
  async finished(): Promise<void> {
    while (this.#tasks.size > 0) await Promise.all(this.#tasks);
  }

  async signOff(): Promise<void> {
    await this.#context.platform.announce?.("stop").catch(() => {});
  }

  async #poll(storedCursor: string): Promise<never> {
    const { lease, platform, report } = this.#context;
    const { signal } = lease;
    let cursor = storedCursor;
    let failures = 0;
    await lease.commit({ failing: false });
    await lease.confirm();
    // The bot works without it, and the poll reports whatever is wrong.
    await platform.announce?.("start").catch(() => {});
    for (;;) {
      await lease.confirm();
      const startedAt = performance.now();
      const polled = await platform.poll(cursor, failures > 0, signal).catch(async (error) => {
        await lease.confirm();
        report(error);
        await lease.commit({ failing: true });
        await delay(pauseAfter(error, failures++), { signal });
      });
      if (!polled) continue;
      const { messages } = polled;
      if (messages.length > 0 || polled.cursor !== cursor || failures > 0) await this.#receive(messages, polled.cursor);
      [cursor, failures] = [polled.cursor, 0];
      if (messages.length === 0) await delay(Math.max(startedAt + minEmptyPollMs - performance.now(), 0), { signal });
    }
  }

  /** Stores the messages with the cursor. The next poll is what tells the platform that they have arrived. */
  async #receive(messages: Incoming[], cursor: string): Promise<void> {
    const { lease } = this.#context;
    const received: Incoming[] = [];
    const senders = new Set<PairedChat>();
    for (const message of messages) {
      // The one check for text, files and buttons alike. All that a stranger can do is try a code.
      const paired = this.#pairedChats.get(message.chatId);
      if (!paired) {
        await this.#pair(message);
        continue;
      }
      senders.add(paired);
      received.push(paired.receive(message));
    }
    const chats = [...senders].map(({ chat }) => chat);
    // Filtered before the commit, since a message that is being handled may finish before the commit returns.
    const fresh = received.filter(({ id }) => !this.#unhandledIds.has(id));
    const unhandledIds = await lease.commit({ received, chats, cursor, failing: false });
    for (const { outbox } of senders) outbox.unblock();
    for (const message of fresh) {
      if (unhandledIds.includes(message.id) && !this.#unhandledIds.has(message.id)) this.#handleInOrder(message);
    }
  }

  async #pair({ id: messageId, chatId: id, chatName: name, text, replyToken }: Incoming): Promise<void> {
    const { client, lease } = this.#context;
    const code = codeIn(text);
    if (!code) return;
    const chat = Chat.create({ id, name, replyToken });
    const { paired } = await lease.persist(() =>
      client.api.channels.redeem({ lease: lease.id, code, chat, messageId }),
    );
    if (!paired) return;
    const pairedChat = new PairedChat(this.#context, chat, []);
    this.#pairedChats.set(id, pairedChat);
    await pairedChat.outbox.post([{ text: welcome, repeatable: true }]);
  }

  /** A chat's messages are handled in order, and no chat waits for another. */
  #handleInOrder(message: Incoming): void {
    const context = this.#context;
    const paired = this.#pairedChats.get(message.chatId);
    if (!paired) return;
    this.#unhandledIds.add(message.id);
    // Acknowledging only stops the button's spinner, and Telegram refuses it for an old press, so failures are ignored.
    if (message.button) context.platform.acknowledge?.(message).catch(() => {});
    const handled = Promise.resolve(this.#handling.get(message.chatId)).then(async () => {
      await handle(context, paired, message);
      this.#unhandledIds.delete(message.id);
    });
    this.#handling.set(message.chatId, handled);
    context.spawn(handled);
  }
}
