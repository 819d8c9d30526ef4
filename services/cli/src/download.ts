import { createHash } from "node:crypto";
import { messageOf } from "@baton/protocol";

export const downloadTimeoutMs = 5 * 60_000;

async function download(url: string): Promise<Buffer> {
  // Node's own fetch ignores HTTPS_PROXY.
  const { EnvHttpProxyAgent, fetch } = (await import("undici")).default;
  const dispatcher = new EnvHttpProxyAgent({ httpProxy: "" });
  const response = await fetch(url, { dispatcher, signal: AbortSignal.timeout(downloadTimeoutMs) }).catch((error) => {
    throw new Error(`${url}: ${messageOf(error.cause ?? error)}`);
  });
  if (!response.ok) throw new Error(`${url} answered ${response.status}`);
  return Buffer.from(await response.arrayBuffer());
}

/** A file of a release, checked against the list of SHA-256 sums that is published beside it. */
export async function downloadChecked(releaseUrl: string, name: string, sumsName: string): Promise<Buffer> {
  const sums = String(await download(`${releaseUrl}/${sumsName}`)).split(/\r?\n/);
  const bytes = await download(`${releaseUrl}/${name}`);
  if (sums.includes(`${createHash("sha256").update(bytes).digest("hex")}  ${name}`)) return bytes;
  throw new Error(`${name} does not match its published checksum`);
}
