import { limits } from "@baton/protocol";
import { Agent, EnvHttpProxyAgent, FormData, request } from "undici";
import { PlatformError } from "./platform.ts";

export interface HttpOptions {
  /** Makes it a POST. */
  json?: object;
  /** Makes it a multipart POST. */
  form?: Record<string, string | File>;
  headers?: Record<string, string>;
  timeoutMs?: number;
  signal?: AbortSignal;
}

/** Encryption pads a file by up to one block. */
const maxResponseSize = limits.maxAttachmentBytes + 16;
const secure = new EnvHttpProxyAgent({ maxResponseSize });
/** A plain request would show its token to a proxy. */
const plain = new Agent({ maxResponseSize });

/** With any other failure, the request may have arrived. */
const neverConnected =
  /^(ECONNREFUSED|ENOTFOUND|EAI_AGAIN|UND_ERR_CONNECT_TIMEOUT|UND_ERR_PRX_.*|.*CERT.*|UNABLE_TO_.*|ERR_(SSL|TLS)_.*)$/;

function failureOf(host: string, error: unknown): PlatformError {
  const [first = error] = error instanceof AggregateError ? error.errors : [];
  const { code, name, syscall } = first as NodeJS.ErrnoException;
  if (code === "UND_ERR_RES_EXCEEDED_MAX_SIZE") {
    return new PlatformError("rejected", `It is over ${limits.maxAttachmentBytes >> 20} MiB.`);
  }
  const cause = typeof code === "string" ? code : name;
  return syscall === "connect" || neverConnected.test(cause)
    ? new PlatformError("retry", `Can't reach ${host} (${cause}).`)
    : new PlatformError("unknown", `No answer from ${host} (${cause}).`);
}

function formDataOf(fields: Record<string, string | File>): FormData {
  const form = new FormData();
  for (const [name, value] of Object.entries(fields)) form.set(name, value);
  return form;
}

/** One attempt. Errors name the host and never the URL. */
export async function exchange(url: string, options: HttpOptions): Promise<{ status: number; body: Buffer }> {
  const { json, form, headers, timeoutMs = 20_000, signal } = options;
  signal?.throwIfAborted();
  try {
    const response = await request(url, {
      method: json || form ? "POST" : "GET",
      headers: { ...(json && { "content-type": "application/json" }), ...headers },
      body: form ? formDataOf(form) : json && JSON.stringify(json),
      dispatcher: url.startsWith("https:") ? secure : plain,
      headersTimeout: timeoutMs,
      bodyTimeout: timeoutMs,
      signal,
    });
    return { status: response.statusCode, body: Buffer.from(await response.body.arrayBuffer()) };
  } catch (error) {
    signal?.throwIfAborted();
    throw failureOf(URL.parse(url)?.host ?? "the platform", error);
  }
}

/** For an answer that is not the platform's own. A gateway that timed out may have passed the request on. */
export function statusFailure(platform: string, status: number): PlatformError {
  const outcome = status === 200 || status === 504 ? "unknown" : "retry";
  return new PlatformError(outcome, `${platform} gave an answer that is not its API's (HTTP ${status}).`);
}

export function parseReply<Reply>(body: Buffer, parse: (text: string) => unknown): Reply | undefined {
  try {
    const reply = parse(body.toString());
    return typeof reply === "object" && reply !== null ? (reply as Reply) : undefined;
  } catch {
    return undefined;
  }
}

export async function downloadFrom(url: string, signal: AbortSignal): Promise<Buffer> {
  const { status, body } = await exchange(url, { signal });
  if (status === 200) return body;
  throw new PlatformError(status >= 500 || status === 429 ? "retry" : "rejected", `The server said HTTP ${status}.`);
}
