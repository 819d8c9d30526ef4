import type { ServerResponse } from "node:http";
import type { InlineKeyboardButton, MessageEntity } from "@grammyjs/types";
import { ChatPlatform, type Exchange } from "./chat-platform.ts";

export interface TelegramMessage {
  to: string;
  text: string;
  entities: MessageEntity[];
  buttons: InlineKeyboardButton.CallbackButton[];
}

interface Params {
  chat_id: number;
  text: string;
  offset?: number;
  timeout?: number;
  file_id: string;
  callback_query_id: string;
  parse_mode?: string;
  entities?: MessageEntity[];
  reply_markup?: { inline_keyboard: TelegramMessage["buttons"][] };
}

class Refusal extends Error {
  constructor(
    readonly code: number,
    description: string,
    readonly retryAfter?: number,
  ) {
    super(description);
  }
}

const maxDownloadBytes = 20 << 20;
/** Within any second. The real limit is "about one, with short bursts". */
const maxBurst = 5;

/** The part of Telegram's Bot API that Baton uses, with its documented limits and errors. */
export class Telegram extends ChatPlatform<TelegramMessage> {
  token = "4242:mock-SECRET_token";
  hasWebhook = false;
  readonly drafts: { to: string; text: string }[] = [];
  readonly uploads: { to: string; as: string; name: string; content: string }[] = [];
  readonly answeredPresses: string[] = [];
  /** Polls that ended because another began. */
  conflicts = 0;
  /** Decides the fate of each message: 429, or accepted with the answer withheld, or with the connection broken. */
  onSend: (message: TelegramMessage) => "flood" | "withhold" | "break" | undefined = () => undefined;
  /** Updates that no offset has confirmed. */
  unconfirmed: { update_id: number; message?: object }[] = [];
  /** The messages that a poll has been given. */
  readonly delivered = new Set<unknown>();
  #nextId = 1000;
  #poll?: ServerResponse;
  readonly #files = new Map<string, Buffer>();
  readonly #floodedUntil = new Map<string, number>();
  readonly #sendTimes = new Map<string, number[]>();

  constructor(readonly username = "baton_test_bot") {
    super();
  }

  get isPolled() {
    return this.#poll !== undefined && !this.#poll.destroyed && !this.#poll.writableEnded;
  }

  push(update: object) {
    this.unconfirmed.push({ ...update, update_id: this.#nextId++ });
    this.changes.emit("change");
    return update;
  }

  /** `fields` are added to the message, or replace its own. */
  say(person: number, text: string | undefined, fields: object = {}) {
    const from = { id: person, is_bot: false, first_name: `Person ${person}` };
    const chat = { id: person, type: "private" };
    return this.push({ message: { message_id: this.#nextId, date: 0, from, chat, text, ...fields } });
  }

  /** Returns the id of the press. `presser` is by default the person who was sent the message. */
  press({ to, buttons }: TelegramMessage, label: string, presser = Number(to)) {
    const data = buttons.find(({ text }) => text === label)?.callback_data;
    if (!data) throw new Error(`No button "${label}" among ${JSON.stringify(buttons)}`);
    const id = `press-${this.#nextId}`;
    const message = { message_id: 1, chat: { id: Number(to), type: "private" } };
    this.push({ callback_query: { id, from: { id: presser }, message, data } });
    return id;
  }

  /** Returns the file's id. */
  upload(content: Buffer) {
    const id = `file-${this.#files.size}`;
    this.#files.set(id, content);
    return id;
  }

  protected async answer({ url, body, bytes, request, response }: Exchange) {
    const [, isFile, token, name = ""] = /^(\/file)?\/bot([^/]*)\/(.*)$/.exec(url.pathname) ?? [];
    try {
      if (token !== this.token) throw new Refusal(401, "Unauthorized");
      if (isFile) return this.#files.get(name);
      const headers = { "content-type": `${request.headers["content-type"]}` };
      const result = /^send(Photo|Document)$/.test(name)
        ? await this.#upload(name.slice(4).toLowerCase(), await new Response(bytes, { headers }).formData())
        : await this.#call(name, JSON.parse(body), response);
      return result === undefined ? undefined : JSON.stringify({ ok: true, result });
    } catch (error) {
      const { code, message, retryAfter } = error as Refusal;
      response.statusCode = code;
      return JSON.stringify({
        ok: false,
        error_code: code,
        description: message,
        parameters: { retry_after: retryAfter },
      });
    }
  }

  #call(method: string, params: Params, response: ServerResponse) {
    switch (method) {
      case "getMe":
        return { id: 4242, is_bot: true, first_name: "Baton", username: this.username };
      case "getUpdates":
        return this.#getUpdates(params, response);
      case "sendMessage":
        return this.#sendMessage(params, response);
      case "sendMessageDraft":
        this.#checkText(params);
        return this.drafts.push({ to: String(params.chat_id), text: params.text }) > 0;
      case "sendChatAction":
        return true;
      case "answerCallbackQuery":
        return this.answeredPresses.push(params.callback_query_id) > 0;
      case "getFile":
        if (Number(this.#files.get(params.file_id)?.length) <= maxDownloadBytes) return { file_path: params.file_id };
        throw new Refusal(400, "Bad Request: file is too big");
      default:
        throw this.#violation(404, `Not Found: ${method}`);
    }
  }

  async #getUpdates({ offset = 0, timeout = 0 }: Params, response: ServerResponse) {
    if (this.hasWebhook) throw new Refusal(409, "Conflict: can't use getUpdates method while webhook is active");
    if (this.isPolled) this.conflicts++;
    this.#poll = response;
    this.unconfirmed = this.unconfirmed.filter(({ update_id }) => update_id >= offset);
    this.changes.emit("change");
    await this.hold(
      response,
      timeout,
      () => !timeout || this.unconfirmed.length > 0 || this.#poll !== response || this.hasWebhook,
    );
    if (this.#poll !== response) throw new Refusal(409, "Conflict: terminated by other getUpdates request");
    const updates = this.unconfirmed.slice(0, 100);
    for (const { message } of updates) this.delivered.add(message);
    return updates;
  }

  #sendMessage(params: Params, response: ServerResponse) {
    const { text, entities = [], reply_markup } = params;
    const message = { to: String(params.chat_id), text, entities, buttons: reply_markup?.inline_keyboard.flat() ?? [] };
    this.#checkText(params);
    if (message.buttons.some(({ callback_data }) => Buffer.byteLength(callback_data) > 64)) {
      throw this.#violation(400, "Bad Request: BUTTON_DATA_INVALID");
    }
    if (entities.some((entity) => entity.type === "text_link" && !new URL(entity.url).hostname.includes("."))) {
      throw new Refusal(400, "Bad Request: entity URL is invalid: Wrong HTTP URL");
    }
    if (performance.now() < (this.#floodedUntil.get(message.to) ?? 0))
      throw this.#violation(429, "retry_after was ignored");
    const recent = (this.#sendTimes.get(message.to) ?? []).filter((at) => at > performance.now() - 1000);
    if (recent.length >= maxBurst) throw this.#violation(429, "Too many messages to one chat");
    this.#sendTimes.set(message.to, [...recent, performance.now()]);

    const fate = this.onSend(message);
    if (fate === "flood") {
      this.#floodedUntil.set(message.to, performance.now() + 990);
      throw new Refusal(429, "Too Many Requests: retry after 1", 1);
    }
    this.sent.push(message);
    if (fate === "break") response.destroy();
    return fate ? undefined : { message_id: this.#nextId++ };
  }

  async #upload(as: string, form: FormData) {
    const file = form.get(as);
    if (!(file instanceof File) || file.size === 0) throw this.#violation(400, `Bad Request: there is no ${as}`);
    const content = await file.text();
    if (as === "photo" && !content.includes("PNG")) throw new Refusal(400, "Bad Request: IMAGE_PROCESS_FAILED");
    this.uploads.push({ to: `${form.get("chat_id")}`, as, name: file.name, content });
    return { message_id: this.#nextId++ };
  }

  #checkText({ text, entities = [], parse_mode }: Params) {
    if (!text.trim()) throw this.#violation(400, "Bad Request: message text is empty");
    if (text.length > 4096) throw this.#violation(400, "Bad Request: message is too long");
    if (!text.isWellFormed()) throw this.#violation(400, "Bad Request: text must be encoded in UTF-8");
    const unpaired = parse_mode && ["*", "_", "`"].some((mark) => text.split(mark).length % 2 === 0);
    if (unpaired || entities.some(({ offset, length }) => length < 1 || offset + length > text.length)) {
      throw this.#violation(400, "Bad Request: can't parse entities");
    }
  }

  #violation(code: number, description: string) {
    this.violations.push(description);
    return new Refusal(code, description);
  }
}
