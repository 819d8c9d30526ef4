import { BatonError, type BotLogin } from "@baton/protocol";
import delay from "delay";
import { hasOutcome } from "../platform.ts";
import { callWeChat, pollTimeoutMs } from "./api.ts";

export interface LoginScreen {
  /** Draws the URL as a QR code. */
  showCode(url: string): void;
  /** Asks for the digits that the phone shows. */
  askDigits(): Promise<string>;
}

interface LoginStatus {
  status?: string;
  redirect_host?: string;
  bot_token?: string;
  ilink_bot_id?: string;
  baseurl?: string;
}

const maxCodes = 3;
const codeLifeMs = 300_000;

/** Undefined if the code ran out. */
async function awaitScan(firstUrl: string, qrcode: string, screen: LoginScreen): Promise<BotLogin | undefined> {
  const query = new URLSearchParams({ qrcode });
  let apiUrl = firstUrl;
  for (const deadline = Date.now() + codeLifeMs; Date.now() < deadline; await delay(500)) {
    const reply = await callWeChat<LoginStatus>({ apiUrl }, `get_qrcode_status?${query}`, {
      timeoutMs: pollTimeoutMs,
    }).catch((error): LoginStatus | Promise<never> =>
      hasOutcome(error, "retry", "unknown") ? { status: "wait" } : Promise.reject(error),
    );
    const { status, redirect_host: host, bot_token: token, ilink_bot_id: account, baseurl } = reply;
    if (status === "confirmed" && token && account)
      return { platform: "wechat", account, token, apiUrl: baseurl || apiUrl };
    if (status === "expired" || status === "verify_code_blocked") return undefined;
    if (status === "scaned") query.delete("verify_code");
    if (status === "need_verifycode") query.set("verify_code", (await screen.askDigits()).trim());
    if (status === "scaned_but_redirect" && host) apiUrl = `${new URL(firstUrl).protocol}//${host}`;
    if (status === "binded_redirect") {
      throw new BatonError("conflict", "WeChat says that this account already has its bot, and gave no new login.");
    }
  }
  return undefined;
}

/** Makes a bot for whoever scans the code. */
export async function logInToWeChat(screen: LoginScreen, apiUrl = "https://ilinkai.weixin.qq.com"): Promise<BotLogin> {
  for (let codes = 0; codes < maxCodes; codes++) {
    const code = await callWeChat<{ qrcode: string; qrcode_img_content: string }>(
      { apiUrl },
      "get_bot_qrcode?bot_type=3",
      { json: { local_token_list: [] } },
    );
    screen.showCode(code.qrcode_img_content);
    const login = await awaitScan(apiUrl, code.qrcode, screen);
    if (login) return login;
  }
  throw new BatonError("conflict", `None of ${maxCodes} codes was confirmed in time. Run the command again.`);
}
