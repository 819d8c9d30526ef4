import type { LookupFunction } from "node:net";
import { publicLookup } from "@baton/config/address";
import { limits, messageOf, version } from "@baton/protocol";
import { Agent, fetch, type Response } from "undici";

export interface Page {
  url: URL;
  status: number;
  contentType: string;
  body: Buffer;
  /** The body went on past the limit. */
  isCut: boolean;
}

export interface Guard {
  allowHosts: readonly string[];
  mayFollow(to: URL): Promise<boolean>;
  deadline: AbortSignal;
}

const headers = {
  "user-agent": `Baton/${version}`,
  accept: "text/markdown, text/html;q=0.9, text/plain;q=0.9, */*;q=0.5",
};
const redirectStatuses = [301, 302, 303, 307, 308];

export async function download(start: URL, guard: Guard): Promise<Page> {
  let url = start;
  for (let hop = 0; hop <= limits.maxRedirects; hop++) {
    const answer = await request(url, guard);
    if (typeof answer !== "string") return answer;
    const next = URL.parse(answer, url.href);
    if (!next || !/^https?:$/.test(next.protocol))
      throw new Error(`${url} redirects to ${answer}, which is not a web page.`);
    if (!(await guard.mayFollow(next))) throw new Error(`${url} redirects to another host. To follow, fetch ${next}`);
    url = next;
  }
  throw new Error(`${start} redirects more than ${limits.maxRedirects} times.`);
}

function guardedLookup(url: URL, allowHosts: readonly string[]): LookupFunction | undefined {
  const host = url.hostname.replace(/^\[|\]$/g, "");
  const names = [host, url.hostname, `${url.hostname}:${url.port || (url.protocol === "https:" ? 443 : 80)}`];
  if (names.some((name) => allowHosts.includes(name))) return undefined;
  const refusal =
    `${url.hostname} is a private address, which web_fetch doesn't reach. ` +
    "The user can list it under web_fetch.allow_hosts in the node's config.yaml.";
  return publicLookup(url, () => new Error(refusal));
}

/** The page, or where it redirects to. */
async function request(url: URL, { allowHosts, deadline }: Guard): Promise<Page | string> {
  // An agent for each hop, so that no connection made under one judgement serves another.
  const dispatcher = new Agent({ connect: { lookup: guardedLookup(url, allowHosts) } });
  try {
    const response = await fetch(url, { dispatcher, headers, redirect: "manual", signal: deadline });
    const { status } = response;
    const location = response.headers.get("location");
    if (location !== null && redirectStatuses.includes(status)) return location;
    return { url, status, contentType: response.headers.get("content-type") ?? "", ...(await readBody(response)) };
  } catch (error) {
    if (deadline.aborted) throw new Error(`${url} did not finish answering in time.`);
    const cause = (error as Error).cause ?? error;
    throw new Error(`Could not fetch ${url}: ${messageOf(cause instanceof AggregateError ? cause.errors[0] : cause)}`);
  } finally {
    await dispatcher.destroy();
  }
}

async function readBody({ body }: Response): Promise<Pick<Page, "body" | "isCut">> {
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of body ?? []) {
    chunks.push(chunk);
    size += chunk.length;
    if (size > limits.maxFetchBytes) break;
  }
  return { body: Buffer.concat(chunks, Math.min(size, limits.maxFetchBytes)), isCut: size > limits.maxFetchBytes };
}
