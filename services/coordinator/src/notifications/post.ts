import { promisify } from "node:util";
import { publicLookup } from "@baton/config/address";
import { proxyFor } from "@baton/config/proxy";
import { BatonError, hasCode, limits, messageOf, version } from "@baton/protocol";
import { Agent, type Dispatcher, ProxyAgent, request } from "undici";
import { checkName, invalid } from "../session/checks.ts";
import { type Message, signatureHeaders } from "./message.ts";

export interface Receiver {
  url: URL;
  secret: string;
  /** An operator named it, so it may be at a private address. */
  isTrusted: boolean;
}

export interface Failure {
  problem: string;
  /** What the receiver asked for in `Retry-After`, or 0. */
  waitMs: number;
}

const { timeoutMs, backoff } = limits.notifications;

function refusalOf({ hostname }: URL): () => Error {
  return () => new BatonError("forbidden", `${hostname} is a private address, which only an operator may name.`);
}

/** A name that doesn't resolve now is let through, since every delivery judges the address that it dials. */
export async function checkUrl(text: string, isTrusted: boolean): Promise<URL> {
  const url = URL.parse(checkName("A URL", text.trim(), 2048));
  if (!url || !/^https?:$/.test(url.protocol)) throw invalid("A notifier's URL begins with https:// or http://.");
  if (isTrusted) return url;
  await promisify(publicLookup(url, refusalOf(url)))(url.hostname, { all: true }).catch((error) => {
    if (hasCode(error, "forbidden")) throw error;
  });
  return url;
}

/** A proxy resolves the name itself, out of the guard's sight, so only an operator's URL goes through one. */
function dispatcherFor({ url, isTrusted }: Receiver): Dispatcher {
  if (!isTrusted) return new Agent({ connect: { lookup: publicLookup(url, refusalOf(url)) } });
  const proxy = proxyFor(url.href);
  return proxy ? new ProxyAgent(proxy.href) : new Agent();
}

/** undici leaves out the user and password of a URL. */
function loginOf({ username, password }: URL): Record<string, string> {
  const login = decodeURIComponent(`${username}:${password}`);
  return login === ":" ? {} : { authorization: `Basic ${Buffer.from(login).toString("base64")}` };
}

/** Resolves to nothing if the receiver took the message. It follows no redirect, and reads no reply's body. */
export async function post(
  receiver: Receiver,
  id: string,
  message: Message,
  nowMs: number,
): Promise<Failure | undefined> {
  const { url, secret } = receiver;
  const body = JSON.stringify(message);
  const signal = AbortSignal.timeout(timeoutMs);
  let dispatcher: Dispatcher | undefined;
  try {
    dispatcher = dispatcherFor(receiver);
    const headers = {
      "content-type": "application/json",
      "user-agent": `Baton/${version}`,
      ...loginOf(url),
      ...signatureHeaders(secret, id, body, nowMs),
    };
    const reply = await request(url, { method: "POST", headers, body, dispatcher, signal });
    reply.body.on("error", () => {}).destroy();
    if (reply.statusCode < 300) return undefined;
    const after = String(reply.headers["retry-after"]);
    const waitMs = /^\d+$/.test(after) ? Number(after) * 1000 : Date.parse(after) - nowMs || 0;
    return { problem: `It answered with HTTP ${reply.statusCode}.`, waitMs: Math.min(waitMs, backoff.maxMs) };
  } catch (error) {
    const cause = messageOf(error instanceof AggregateError ? error.errors[0] : error);
    return { problem: signal.aborted ? `It did not answer within ${timeoutMs / 1000} s.` : cause, waitMs: 0 };
  } finally {
    await dispatcher?.destroy();
  }
}
