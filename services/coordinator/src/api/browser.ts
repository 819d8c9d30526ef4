import { createHash } from "node:crypto";
import type { IncomingMessage, ServerResponse } from "node:http";
import { BatonError, routes } from "@baton/protocol";
import { parse, serialize } from "cookie";
import type { Address } from "../address.ts";
import type { Authenticator } from "../auth/authenticator.ts";
import { bearerProof, type Proof } from "../auth/authenticator.ts";
import { readJson, sendJson } from "../http/bodies.ts";
import { issueCredential, revokeCookie, spendUse } from "../store/credentials.ts";
import type { Store } from "../store/store.ts";

export interface BrowserParts {
  store: Store;
  address: Address;
  authenticator: Authenticator;
}

const cookieLifeSeconds = 30 * 86_400;
/** After signing in, the browser returns to the session that it asked for within this time. */
const wantedPageMs = 600_000;

/** Browsers share cookies between the ports of a host, so each cluster has its own name. */
const cookieName = ({ identity }: Store): string => `baton_${identity.id.slice(0, 8)}`;

/** A browser sends its cookie wherever a page tells it to, so the request must come from Baton's own pages. */
function checkSameSite({ headers: { host = "", origin } }: IncomingMessage, { url, hosts }: Address): void {
  const hostname = URL.canParse(`http://${host}`) ? new URL(`http://${host}`).hostname.replace(/^\[|\]$/g, "") : "";
  if (!hosts.includes(hostname)) {
    throw new BatonError("forbidden", "Baton is not served under this host name. Name it with --public-url.");
  }
  if (origin !== undefined && origin !== url && !(URL.canParse(origin) && new URL(origin).host === host)) {
    throw new BatonError("forbidden", "Requests from the pages of other sites are refused.");
  }
}

export function proofOf(request: IncomingMessage, store: Store, address: Address): Proof | undefined {
  const bearer = bearerProof(request.headers.authorization);
  if (bearer) return bearer;
  const secret = parse(request.headers.cookie ?? "")[cookieName(store)];
  if (!secret) return undefined;
  checkSameSite(request, address);
  return { via: "cookie", secret };
}

function setCookie(response: ServerResponse, store: Store, { url }: Address, secret: string, maxAge: number): void {
  const options = { httpOnly: true, sameSite: "lax", secure: url.startsWith("https:"), path: "/", maxAge } as const;
  response.setHeader("set-cookie", serialize(cookieName(store), secret, options));
  sendJson(response, 200, {});
}

export async function signIn(
  request: IncomingMessage,
  response: ServerResponse,
  { store, address, authenticator }: BrowserParts,
): Promise<void> {
  checkSameSite(request, address);
  const { code } = (await readJson(request, 1024)) as { code?: unknown };
  const link = await authenticator.throttle.attempt(String(code), () => spendUse(store.sql, "link", String(code)));
  if (!link)
    throw new BatonError("unauthenticated", "This link was used or has expired. Run `baton open` for a new one.");
  const { role, userId, tokenId } = link;
  const { secret } = await issueCredential(store, {
    kind: "cookie",
    role,
    userId,
    tokenId,
    ttlMs: cookieLifeSeconds * 1000,
  });
  setCookie(response, store, address, secret, cookieLifeSeconds);
}

export async function signOut(response: ServerResponse, proof: Proof, store: Store, address: Address): Promise<void> {
  await revokeCookie(store, proof.secret);
  setCookie(response, store, address, "", 0);
}

const style =
  "html{color-scheme:light dark;font:16px/1.5 system-ui}main{max-width:30rem;margin:25vh auto;padding:1rem}input{width:100%;font:inherit}";
const script = `
async function signIn() {
  const code = location.hash.slice(1);
  if (location.pathname !== "${routes.login}") {
    // The link may open in another tab, so the page that was wanted is kept where every tab finds it.
    if (location.pathname.startsWith("/s/")) localStorage.wanted = JSON.stringify([location.pathname, Date.now()]);
    return;
  }
  if (!code) return;
  const [wanted, at] = JSON.parse(localStorage.wanted ?? "[]");
  history.replaceState(null, "", location.pathname);
  const response = await fetch("${routes.login}", { method: "POST", body: JSON.stringify({ code }) });
  if (response.ok || (await fetch("/")).ok) {
    localStorage.removeItem("wanted");
    location.replace(Date.now() - at < ${wantedPageMs} ? wanted : "/");
  } else document.querySelector("p").textContent = (await response.json()).message;
}
addEventListener("hashchange", signIn);
// An app that is installed on a phone has no address bar.
addEventListener("change", ({ target }) => location.assign("${routes.login}#" + target.value.trim().split("#").pop()));
signIn();`;
const page = `<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>Sign in to Baton</title><link rel="icon" href="data:,"><style>${style}</style><main><h1>Sign in to Baton</h1>
<p>Run <code>baton open</code> in a terminal. It prints a link that signs this browser in.</p>
<label>Open the link, or paste it here <input autocomplete="off"></label></main><script>${script}</script>`;
const digest = (source: string): string => `'sha256-${createHash("sha256").update(source).digest("base64")}'`;
const policy = `default-src 'none'; connect-src 'self'; img-src data:; style-src ${digest(style)}; script-src ${digest(script)}; frame-ancestors 'none'`;

/** The one page that needs no credential: it trades a link's code for a cookie, or says how to get a link. */
export function sendSignInPage(response: ServerResponse, status: number): void {
  response.writeHead(status, {
    "content-type": "text/html; charset=utf-8",
    "content-security-policy": policy,
    "cache-control": "no-store",
  });
  response.end(page);
}
