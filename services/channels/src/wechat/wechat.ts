import type { BotLogin, Chat, Incoming_File, Outgoing } from "@baton/protocol";
import { downloadFrom, type HttpOptions } from "../http.ts";
import { hasOutcome, type Platform } from "../platform.ts";
import { baseInfo, callWeChat, pollTimeoutMs } from "./api.ts";
import { decrypt, fromBot, incomingOf, type Source, type WeChatMessage } from "./messages.ts";

const finished = 2;
const textItem = 1;
const typing = 1;

export class WeChat implements Platform {
  readonly maxMessageChars = 4000;
  readonly hasButtons = false;
  readonly rationsReplies = true;
  readonly #login: BotLogin;
  readonly #typingTickets = new Map<string, string | undefined>();

  constructor(login: BotLogin) {
    this.#login = login;
  }

  async poll(cursor: string, _atOnce: boolean, signal: AbortSignal): ReturnType<Platform["poll"]> {
    type Updates = { msgs?: WeChatMessage[]; get_updates_buf?: string };
    const startedAt = performance.now();
    const options = { signal, timeoutMs: pollTimeoutMs };
    const reply = await this.#call<Updates>("getupdates", { get_updates_buf: cursor }, options).catch(
      (error): Updates => {
        // The server may hold an empty poll until the client gives up.
        if (hasOutcome(error, "unknown") && performance.now() - startedAt > pollTimeoutMs - 1000) return {};
        throw error;
      },
    );
    const messages = (reply.msgs ?? []).flatMap((message) => incomingOf(message) ?? []);
    return { messages, cursor: reply.get_updates_buf || cursor };
  }

  async download({ source }: Incoming_File, signal: AbortSignal): Promise<Uint8Array> {
    const { url, key }: Source = JSON.parse(source);
    return decrypt(await downloadFrom(url, signal), key);
  }

  async send(chat: Chat, { text }: Outgoing): Promise<void> {
    const msg = {
      from_user_id: "",
      to_user_id: chat.id,
      client_id: `baton-${crypto.randomUUID()}`,
      message_type: fromBot,
      message_state: finished,
      context_token: chat.replyToken,
      item_list: [{ type: textItem, text_item: { text } }],
    };
    await this.#call("sendmessage", { msg });
  }

  async announce(state: "start" | "stop"): Promise<void> {
    await this.#call(`msg/notify${state}`, {}, { timeoutMs: 2000 });
  }

  async preview({ id: ilink_user_id, replyToken: context_token }: Chat): Promise<void> {
    const options = { timeoutMs: 3000 };
    const typing_ticket =
      this.#typingTickets.get(ilink_user_id) ??
      (await this.#call<{ typing_ticket?: string }>("getconfig", { ilink_user_id, context_token }, options))
        .typing_ticket;
    // A ticket is kept only while it works.
    this.#typingTickets.delete(ilink_user_id);
    await this.#call("sendtyping", { ilink_user_id, typing_ticket, status: typing }, options);
    this.#typingTickets.set(ilink_user_id, typing_ticket);
  }

  #call<Reply>(path: string, body: object, options: HttpOptions = {}): Promise<Reply> {
    return callWeChat(this.#login, path, { ...options, json: { ...body, base_info: baseInfo } });
  }
}
