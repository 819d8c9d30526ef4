import { mkdirSync, readFileSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import type { HttpMcpServer } from "@baton/config";
import { replaceFileSync } from "@baton/config/replace-file";
import { limits } from "@baton/protocol";
import {
  auth,
  type FetchLike,
  type OAuthClientMetadata,
  type OAuthClientProvider,
  type OAuthDiscoveryState,
  type StoredOAuthClientInformation,
  type StoredOAuthTokens,
} from "@modelcontextprotocol/client";
import { LoginNeeded } from "./listed.ts";

/** What a login leaves in `mcp/NAME.json` in the home. It stays on that machine. */
export interface Login {
  /** Tokens are sent only to the address that they were made for. */
  url: string;
  redirectUrl: string;
  client?: StoredOAuthClientInformation;
  tokens?: StoredOAuthTokens;
  discovery?: OAuthDiscoveryState;
}

const pathOf = (home: string, name: string): string => join(home, "mcp", `${name}.json`);

export function readLogin(home: string, name: string): Login | undefined {
  try {
    return JSON.parse(readFileSync(pathOf(home, name), "utf8"));
  } catch {
    // A new login replaces a file that is missing or damaged.
    return undefined;
  }
}

export function saveLogin(home: string, name: string, login: Login): void {
  mkdirSync(dirname(pathOf(home, name)), { recursive: true, mode: 0o700 });
  replaceFileSync(pathOf(home, name), JSON.stringify(login));
}

export function removeLogin(home: string, name: string): void {
  rmSync(pathOf(home, name), { force: true });
}

/** Lets the SDK's OAuth flow read and change a login in memory. The caller stores it once the flow has succeeded. */
export class OAuthClient implements OAuthClientProvider {
  readonly sdkLogger = {};
  readonly redirectUrl: string;
  readonly clientMetadata: OAuthClientMetadata;
  /** Set when the flow needs the user. */
  authorizationUrl?: URL;
  readonly #login: Login;
  readonly #state = crypto.randomUUID();
  #verifier = "";

  constructor(login: Login) {
    this.#login = login;
    this.redirectUrl = login.redirectUrl;
    this.clientMetadata = {
      client_name: "Baton",
      redirect_uris: [login.redirectUrl],
      grant_types: ["authorization_code", "refresh_token"],
      response_types: ["code"],
      token_endpoint_auth_method: "none",
    };
  }

  state(): string {
    return this.#state;
  }

  clientInformation(): StoredOAuthClientInformation | undefined {
    return this.#login.client;
  }

  saveClientInformation(client: StoredOAuthClientInformation): void {
    this.#login.client = client;
  }

  tokens(): StoredOAuthTokens | undefined {
    return this.#login.tokens;
  }

  saveTokens(tokens: StoredOAuthTokens): void {
    this.#login.tokens = tokens;
  }

  discoveryState(): OAuthDiscoveryState | undefined {
    return this.#login.discovery;
  }

  saveDiscoveryState(discovery: OAuthDiscoveryState): void {
    this.#login.discovery = discovery;
  }

  codeVerifier(): string {
    return this.#verifier;
  }

  saveCodeVerifier(verifier: string): void {
    this.#verifier = verifier;
  }

  redirectToAuthorization(url: URL): void {
    this.authorizationUrl = url;
  }
}

/** By file. A refresh token may work only once, so requests that are refused together share one refresh. */
const refreshes = new Map<string, Promise<void>>();

async function refresh(home: string, name: string, login: Login | undefined): Promise<void> {
  if (!login?.tokens?.refresh_token) throw new LoginNeeded();
  const options = { serverUrl: login.url, fetchFn: fetchInTime };
  if ((await auth(new OAuthClient(login), options).catch(() => "REFUSED")) !== "AUTHORIZED") throw new LoginNeeded();
  saveLogin(home, name, login);
}

export const fetchInTime: FetchLike = (url, init): Promise<Response> =>
  fetch(url, { ...init, signal: AbortSignal.timeout(limits.mcpConnectTimeoutMs) });

export function hasOwnCredential({ headers }: HttpMcpServer): boolean {
  return Object.keys(headers).some((header) => header.toLowerCase() === "authorization");
}

/**
 * Adds the login's token, and renews it when it is refused. The file is read for each request, so a login takes effect
 * on a running node. The SDK's own hook isn't told which token was refused, and so would renew once for each request.
 */
export function fetchWithLogin(home: string, name: string, server: HttpMcpServer): FetchLike {
  const path = pathOf(home, name);
  const current = (): Login | undefined => [readLogin(home, name)].find((login) => login?.url === server.url);
  return async (url, init) => {
    for (let isRetry = false; ; isRetry = true) {
      const token = current()?.tokens?.access_token;
      const headers = new Headers(init?.headers);
      if (token) headers.set("authorization", `Bearer ${token}`);
      const response = await fetch(url, { ...init, headers });
      if (response.status !== 401) return response;
      await response.body?.cancel();
      if (isRetry) throw new LoginNeeded();
      const login = current();
      if (login?.tokens?.access_token !== token) continue;
      const refreshing = refreshes.get(path) ?? refresh(home, name, login).finally(() => refreshes.delete(path));
      refreshes.set(path, refreshing);
      await refreshing;
    }
  };
}
