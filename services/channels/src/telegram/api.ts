import { BatonError, type BotLogin } from "@baton/protocol";
import type { ApiError, ApiMethods, ApiResponse } from "@grammyjs/types";
import { exchange, type HttpOptions, parseReply, statusFailure } from "../http.ts";
import { PlatformError } from "../platform.ts";

type Methods = ApiMethods<never>;
type Access = Pick<BotLogin, "token" | "apiUrl">;

const badTokenPauseMs = 600_000;
const uploadTimeoutMs = 300_000;

function failureOf({ error_code: code, description, parameters }: ApiError, { token }: Access): PlatformError {
  const said = `Telegram said ${code}: ${String(description).replaceAll(token, "[token]")}`;
  if (code === 401 || code === 404) {
    const message = "Telegram refuses the bot's token. Get it from @BotFather, and run `baton channel add telegram`.";
    return new PlatformError("retry", message, badTokenPauseMs);
  }
  if (code === 409) return new PlatformError("retry", `Another program polls this bot, or it has a webhook. ${said}`);
  if (code === 504) return new PlatformError("unknown", said);
  if (code === 429 || code >= 500) return new PlatformError("retry", said, (parameters?.retry_after ?? 0) * 1000);
  return new PlatformError(code === 403 ? "blocked" : "rejected", said);
}

/** One attempt. A library that retried a lost `sendMessage` would send the message twice. */
export function callTelegram<Method extends keyof Methods>(
  access: Access,
  method: Method,
  json: Parameters<Methods[Method]>[0],
  options: HttpOptions = {},
): Promise<ReturnType<Methods[Method]>> {
  return call(access, method, { ...options, json: json ?? {} });
}

export async function uploadToTelegram(
  access: Access,
  method: "sendPhoto" | "sendDocument",
  form: Record<string, string | File>,
): Promise<void> {
  await call(access, method, { form, timeoutMs: uploadTimeoutMs });
}

async function call<Result>(access: Access, method: string, options: HttpOptions): Promise<Result> {
  const { status, body } = await exchange(`${access.apiUrl}/bot${access.token}/${method}`, options);
  const reply = parseReply<ApiResponse<Result>>(body, JSON.parse);
  if (reply?.ok) return reply.result;
  throw reply?.error_code ? failureOf(reply, access) : statusFailure("Telegram", status);
}

/** Checks the token, and finds whose it is. */
export async function logInToTelegram(given: string, url = "https://api.telegram.org"): Promise<BotLogin> {
  const access = { token: given.trim(), apiUrl: url.replace(/\/+$/, "") };
  if (!/^\d+:[\w-]+$/.test(access.token)) {
    throw new BatonError("invalid", "That is not a bot's token. @BotFather gives one like 123456:ABC-DEF.");
  }
  const { username } = await callTelegram(access, "getMe", undefined);
  return { ...access, platform: "telegram", account: `@${username}` };
}
