import type { Client } from "@baton/client";
import {
  BotLogin,
  type ChannelState,
  Chat,
  type ChatLogin,
  CreateRequest,
  type Incoming,
  messageOf,
  type Outgoing,
} from "@baton/protocol";
import delay from "delay";
import type { Logger } from "pino";
import type { ChannelContext } from "./context.ts";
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

export interface Cluster {
  /** An operator's, for the channels' own state. */
  client: Client;
  connectAs(secret: string): Client;
}

/** One bot, for as long as one lease on it lasts. It starts from the stored state, so it can stop at any point. */
export class RunningChannel {
  readonly #cluster: Cluster;
  readonly #context: ChannelContext;
  /** Each user's chats, which get the notices of that user's sessions. */
  readonly #chatsByUser = new Map<string, Map<string, PairedChat>>();
  readonly #pairedChats = new Map<string, PairedChat>();
  /** For each chat, the handling of its newest message. */
  readonly #handling = new Map<string, Promise<void>>();
  readonly #unhandledIds = new Set<string>();
  readonly #tasks = new Set<Promise<unknown>>();

  constructor(cluster: Cluster, lease: Lease, state: ChannelState, log: Logger) {
    const { login = BotLogin.create(), name: channel } = state;
    let position = state.outbox.at(-1)?.position ?? 0;
    let logged = "";
    const context: ChannelContext = {
      lease,
      platform: platformFor(login),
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
    this.#cluster = cluster;
    this.#context = context;
    for (const chat of state.chats) {
      const unsent = state.outbox.filter(({ chatId }) => chatId === chat.id);
      const chatLogin = state.chatLogins.find(({ chatId }) => chatId === chat.id);
      if (chatLogin) this.#add(chat, chatLogin, unsent, state.noticedAtMs);
    }
    for (const message of state.inbox) this.#handleInOrder(message);
    context.spawn(this.#poll(state.cursor));
  }

  /** Resolves once the lease has ended and the outcome of any send in flight is stored. */
  async finished(): Promise<void> {
    while (this.#tasks.size > 0) await Promise.all(this.#tasks);
    for (const { context } of this.#pairedChats.values()) context.client.close();
  }

  async signOff(): Promise<void> {
    await this.#context.platform.announce?.("stop").catch(() => {});
  }

  #add(chat: Chat, { user, secret, session }: ChatLogin, unsent: Outgoing[], noticedAtMs: number): PairedChat {
    const context = {
      ...this.#context,
      user,
      client: this.#cluster.connectAs(secret),
      template: CreateRequest.create(session),
    };
    const paired = new PairedChat(context, chat, unsent);
    this.#pairedChats.set(chat.id, paired);
    const chats = this.#chatsByUser.get(user) ?? new Map<string, PairedChat>();
    this.#chatsByUser.set(user, chats.set(chat.id, paired));
    if (chats.size === 1) context.spawn(new Notices(context, chats, noticedAtMs).run());
    return paired;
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
    const { lease } = this.#context;
    const { client } = this.#cluster;
    const code = codeIn(text);
    if (!code) return;
    const chat = Chat.create({ id, name, replyToken });
    const { login } = await lease.persist(() => client.api.channels.redeem({ lease: lease.id, code, chat, messageId }));
    if (!login) return;
    // Turns that ended before the pairing are no news.
    const noticedAtMs = Date.now();
    await this.#add(chat, login, [], noticedAtMs).outbox.post([{ text: welcome, repeatable: true }], { noticedAtMs });
  }

  /** A chat's messages are handled in order, and no chat waits for another. */
  #handleInOrder(message: Incoming): void {
    const paired = this.#pairedChats.get(message.chatId);
    if (!paired) return;
    const { context } = paired;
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
