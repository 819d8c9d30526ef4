import { randomInt } from "node:crypto";
import { version } from "@baton/protocol";
import { isSafeNumber, parse } from "lossless-json";
import { exchange, type HttpOptions, parseReply, statusFailure } from "../http.ts";
import { PlatformError } from "../platform.ts";

/** The release of Tencent's own client whose protocol this follows. There is no other specification. */
const protocol = { major: 2, minor: 4, patch: 9 };
export const baseInfo = { channel_version: Object.values(protocol).join("."), bot_agent: `Baton/${version}` };

/** The server holds a poll for 35 s. */
export const pollTimeoutMs = 40_000;
/** Tencent's client leaves a stale token alone for this long. */
const staleTokenPauseMs = 3_600_000;
const codes = { staleToken: -14, refusedSend: -2 };

interface ApiStatus {
  ret?: number;
  errcode?: number;
  errmsg?: string;
}

/** Ids are 64-bit numbers, which are kept as their digits. */
function parseKeepingIds(text: string): unknown {
  return parse(text, null, (digits) => (isSafeNumber(digits) ? Number(digits) : digits));
}

function failureOf({ ret, errcode, errmsg }: ApiStatus): PlatformError {
  if ([ret, errcode].includes(codes.staleToken)) {
    const message = "WeChat's login has expired. Run `baton channel add wechat` to log in again.";
    return new PlatformError("retry", message, staleTokenPauseMs);
  }
  // Nothing says which codes are worth a retry, and retries are reported to lengthen a block.
  const what = [ret, errcode].includes(codes.refusedSend) ? "takes no more replies until the person writes" : "refused";
  return new PlatformError("blocked", `WeChat ${what} (${ret || errcode}${errmsg ? `: ${errmsg}` : ""}).`);
}

/** One attempt. WeChat reports failures in the body of a 200. */
export async function callWeChat<Reply>(
  { apiUrl, token }: { apiUrl: string; token?: string },
  path: string,
  options: HttpOptions,
): Promise<Reply> {
  const headers = {
    "iLink-App-Id": "bot",
    "iLink-App-ClientVersion": String(protocol.major * 65536 + protocol.minor * 256 + protocol.patch),
    ...(options.json && { AuthorizationType: "ilink_bot_token", "X-WECHAT-UIN": btoa(String(randomInt(2 ** 32))) }),
    ...(token && { Authorization: `Bearer ${token}` }),
  };
  const { status, body } = await exchange(`${apiUrl.replace(/\/+$/, "")}/ilink/bot/${path}`, { ...options, headers });
  const reply = parseReply<Reply & ApiStatus>(body, parseKeepingIds);
  if (!reply || status !== 200) throw statusFailure("WeChat", status);
  if (reply.ret || reply.errcode) throw failureOf(reply);
  return reply;
}
