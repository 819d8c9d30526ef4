import type { BotLogin, Chat, Incoming, Incoming_File, Outgoing } from "@baton/protocol";
import type { Update } from "@grammyjs/types";
import delay from "delay";
import { downloadFrom } from "../http.ts";
import { hasOutcome, type Platform } from "../platform.ts";
import { callTelegram, uploadToTelegram } from "./api.ts";
import { formatMarkdown } from "./format.ts";
import { incomingsOf } from "./updates.ts";

const pollSeconds = 30;
/** Update ids may start anew, and lower, after a quiet week. An old offset would then confirm updates unseen. */
const offsetLifeMs = 86_400_000;
/** An album's items arrive one by one, and nothing says which is the last. It is taken as whole after this pause. */
const albumPauseMs = 800;
const maxAlbumItems = 10;
const maxPhotoBytes = 10_000_000;

export class Telegram implements Platform {
  readonly maxMessageChars = 4096;
  readonly hasButtons = true;
  readonly rationsReplies = false;
  readonly #login: BotLogin;

  constructor(login: BotLogin) {
    this.#login = login;
  }

  async poll(cursor: string, atOnce: boolean, signal: AbortSignal): ReturnType<Platform["poll"]> {
    const [offset, madeAtMs = 0] = cursor.split(" ").map(Number);
    const request = {
      offset: Date.now() - madeAtMs < offsetLifeMs ? offset : undefined,
      timeout: atOnce ? 0 : pollSeconds,
      allowed_updates: ["message", "callback_query", "stopped_message_generation"],
    } as const;
    const timeoutMs = (pollSeconds + 10) * 1000;
    let updates = await callTelegram(this.#login, "getUpdates", request, { signal, timeoutMs });
    // The same offset gives the same updates again, with those that have come since.
    for (let seen = 0, waits = 0; albumItems(updates) > seen && waits < maxAlbumItems; waits++) {
      seen = albumItems(updates);
      await delay(albumPauseMs, { signal });
      updates = await callTelegram(this.#login, "getUpdates", { ...request, timeout: 0 }, { signal });
    }
    const last = updates.at(-1);
    const messages = incomingsOf(updates);
    return { messages, cursor: last ? `${last.update_id + 1} ${Date.now()}` : cursor };
  }

  async download({ source }: Incoming_File, signal: AbortSignal): Promise<Uint8Array> {
    const { file_path: path } = await callTelegram(this.#login, "getFile", { file_id: source }, { signal });
    return downloadFrom(`${this.#login.apiUrl}/file/bot${this.#login.token}/${path}`, signal);
  }

  async send(chat: Chat, { text, markdown, buttons }: Outgoing): Promise<void> {
    const rows = buttons.map(({ label, data }) => [{ text: label, callback_data: data }]);
    const plain = {
      chat_id: Number(chat.id),
      text,
      link_preview_options: { is_disabled: true },
      reply_markup: rows.length > 0 ? { inline_keyboard: rows } : undefined,
    };
    try {
      await callTelegram(this.#login, "sendMessage", markdown ? { ...plain, ...formatMarkdown(text) } : plain);
    } catch (error) {
      // Telegram can still refuse an entity, such as a link to localhost.
      if (!markdown || !hasOutcome(error, "rejected")) throw error;
      await callTelegram(this.#login, "sendMessage", plain);
    }
  }

  async sendFile(chat: Chat, name: string, bytes: Uint8Array): Promise<void> {
    const file = new File([bytes as Uint8Array<ArrayBuffer>], name);
    if (/\.(png|jpe?g|webp)$/i.test(name) && bytes.length <= maxPhotoBytes) {
      try {
        return await uploadToTelegram(this.#login, "sendPhoto", { chat_id: chat.id, photo: file });
      } catch (error) {
        // A photo that is too large or too narrow, as a long screenshot is, can still go as a file.
        if (!hasOutcome(error, "rejected")) throw error;
      }
    }
    await uploadToTelegram(this.#login, "sendDocument", { chat_id: chat.id, document: file });
  }

  async preview(chat: Chat, text: string): Promise<void> {
    const chat_id = Number(chat.id);
    const options = { timeoutMs: 3000 };
    const draft = {
      chat_id,
      draft_id: chat.seq + 1,
      text: text.slice(-this.maxMessageChars).toWellFormed(),
      can_stop: true,
    };
    if (text.trim()) await callTelegram(this.#login, "sendMessageDraft", draft, options);
    else await callTelegram(this.#login, "sendChatAction", { chat_id, action: "typing" }, options);
  }

  async acknowledge({ id }: Incoming): Promise<void> {
    await callTelegram(this.#login, "answerCallbackQuery", { callback_query_id: id });
  }
}

function albumItems(updates: readonly Update[]): number {
  return updates.filter(({ message }) => message?.media_group_id).length;
}
