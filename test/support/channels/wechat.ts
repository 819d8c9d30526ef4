import { createCipheriv, randomBytes } from "node:crypto";
import { ChatPlatform, type Exchange } from "./chat-platform.ts";

/** Tencent's iLink bot API, as far as its own client shows it. */
export class WeChat extends ChatPlatform<{ to: string; text: string }> {
  token = "wechat-SECRET-1";
  /** What the status of the login is at each poll, before it is confirmed. */
  loginSteps: string[] = [];
  /** Replies allowed to each incoming message. */
  quota = 10;
  /** Sends refused with -2, and calls refused with -14. */
  refusals = { sends: 0, stale: 0 };
  /** "start" and "stop", as the bot announced them. */
  readonly announced: string[] = [];
  readonly typing: string[] = [];
  /** Neighbours that a double can't tell apart. */
  #nextId = 18_000_000_000_000_000_001n;
  readonly #messages: string[] = [];
  readonly #contexts = new Map<string, { token: string; replies: number }>();
  readonly #clientIds = new Set<string>();
  readonly #media = new Map<string, Buffer>();

  /** A string is a text, and anything else an item. */
  say(person: string, content: string | object) {
    const item = typeof content === "string" ? { type: 1, text_item: { text: content } } : content;
    const token = randomBytes(8).toString("hex");
    this.#contexts.set(person, { token, replies: 0 });
    const message = { from_user_id: person, message_type: 1, context_token: token, item_list: [item] };
    this.#messages.push(`{"message_id":${this.#nextId++},${JSON.stringify(message).slice(1)}`);
    this.changes.emit("change");
  }

  /** Returns the `media` of an item. */
  upload(content: Buffer, keyAs: "bytes" | "hex") {
    const key = randomBytes(16);
    const cipher = createCipheriv("aes-128-ecb", key, null);
    const path = `/c2c/${this.#media.size}`;
    this.#media.set(path, Buffer.concat([cipher.update(content), cipher.final()]));
    return { full_url: this.url + path, aes_key: keyAs === "hex" ? btoa(key.toString("hex")) : key.toString("base64") };
  }

  expireLogin() {
    this.token += "1";
    this.changes.emit("change");
  }

  protected async answer(exchange: Exchange) {
    const { url, request, body } = exchange;
    const { headers } = request;
    if (this.#media.has(url.pathname)) return this.#media.get(url.pathname);
    const method = url.pathname.replace("/ilink/bot/", "");
    const named = headers["ilink-app-id"] === "bot" && Number(headers["ilink-app-clientversion"]) > 0;
    const signed =
      headers.authorizationtype === "ilink_bot_token" && /^\d+$/.test(atob(`${headers["x-wechat-uin"] ?? ""}`));
    if (!named || (request.method === "POST" && !signed)) return this.#violation(`Headers of ${method}`);
    if (method === "get_bot_qrcode") return JSON.stringify({ qrcode: "qr+1", qrcode_img_content: `${this.url}/scan` });
    if (method === "get_qrcode_status") return JSON.stringify(this.#loginStatus(url.searchParams));

    const params = JSON.parse(body);
    const isStale = () => headers.authorization !== `Bearer ${this.token}`;
    if (!params.base_info?.channel_version) return this.#violation(`No base_info in ${method}`);
    const cursor = Number(params.get_updates_buf);
    if (method === "getupdates")
      await this.hold(exchange.response, 35, () => this.#messages.length > cursor || isStale());
    if (isStale()) {
      this.refusals.stale++;
      return '{"errcode":-14,"errmsg":"session timeout"}';
    }
    if (method === "getupdates")
      return `{"msgs":[${this.#messages.slice(cursor)}],"get_updates_buf":"${this.#messages.length}"}`;
    if (method === "sendmessage") return this.#send(params.msg);
    if (/^msg\/notify(start|stop)$/.test(method))
      return JSON.stringify({ ret: this.announced.push(method.slice(10)) && 0 });
    if (method === "getconfig") return '{"ret":0,"typing_ticket":"ticket"}';
    if (method !== "sendtyping" || params.typing_ticket !== "ticket") return this.#violation(`Bad call of ${method}`);
    this.typing.push(params.ilink_user_id);
    return "{}";
  }

  #loginStatus(query: URLSearchParams) {
    if (query.get("qrcode") !== "qr+1") this.violations.push("Unknown qrcode");
    if (this.loginSteps[0] === "need_verifycode" && query.get("verify_code") !== "4711")
      return { status: "need_verifycode" };
    const status = this.loginSteps.shift()?.replace("need_verifycode", "scaned");
    if (status) return { status, redirect_host: new URL(this.url).host };
    return { status: "confirmed", bot_token: this.token, ilink_bot_id: "bot@im.bot", baseurl: this.url };
  }

  #send(
    msg: Record<"to_user_id" | "client_id" | "context_token", string> & {
      item_list: { text_item: { text: string } }[];
    },
  ) {
    const text = msg.item_list[0]?.text_item.text ?? "";
    if (msg.item_list.length !== 1 || !text || text.length > 4000) return this.#violation("Bad item_list");
    if (this.#clientIds.has(msg.client_id)) return this.#violation("A client_id was used twice");
    this.#clientIds.add(msg.client_id);
    const context = this.#contexts.get(msg.to_user_id);
    if (context?.token !== msg.context_token || context.replies >= this.quota) {
      this.refusals.sends++;
      return '{"ret":-2}';
    }
    context.replies++;
    this.sent.push({ to: msg.to_user_id, text });
    return `{"ret":0,"message_id":${this.#nextId++}}`;
  }

  #violation(what: string) {
    this.violations.push(what);
    return '{"ret":-1}';
  }
}
