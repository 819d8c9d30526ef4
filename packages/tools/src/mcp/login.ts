import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import type { HttpMcpServer } from "@baton/config";
import { BatonError, limits, messageOf } from "@baton/protocol";
import { auth, extractWWWAuthenticateParams } from "@modelcontextprotocol/client";
import { fetchInTime, type Login, OAuthClient, saveLogin } from "./oauth.ts";

export { hasOwnCredential, readLogin, removeLogin } from "./oauth.ts";

export interface LoginPrompt {
  /** Sends the user to this page. */
  visit(url: string): void;
  /** Addresses that the user pastes, where the browser is on another machine and can't reach this one's loopback. */
  pasted: AsyncIterable<string>;
  onBadPaste(): void;
}

/** OAuth's authorization code flow with PKCE. An earlier login stays until this one has succeeded. */
export async function logIn(home: string, name: string, server: HttpMcpServer, prompt: LoginPrompt): Promise<void> {
  const { clientId, clientSecret, scope, callbackPort = 0 } = server.oauth ?? {};
  const listener = createServer();
  try {
    await once(listener.listen(callbackPort, "127.0.0.1"), "listening");
    const login: Login = {
      url: server.url,
      redirectUrl: `http://127.0.0.1:${(listener.address() as AddressInfo).port}/callback`,
      client: clientId ? { client_id: clientId, client_secret: clientSecret } : undefined,
    };
    const client = new OAuthClient(login);
    const challenge = await challengeOf(server);
    const options = { serverUrl: server.url, fetchFn: fetchInTime, ...challenge, scope: scope ?? challenge.scope };
    await auth(client, options).catch((error) => {
      const advice = "If it has no open registration, give its entry `oauth: { client_id: … }` in config.yaml";
      throw login.discovery && !login.client ? new Error(`${messageOf(error).replace(/\.$/, "")}. ${advice}`) : error;
    });
    const page = client.authorizationUrl;
    // The server chose this address, and the system would open any kind of it.
    if (!page || !/^https?:$/.test(page.protocol)) throw new Error("its login page is not a web address");

    const answer = await new Promise<URLSearchParams>((resolve, reject) => {
      const take = (address: string): boolean => {
        const params = new URLSearchParams(address.trim().replace(/^[^?]*\??|#.*$/g, ""));
        if (params.get("state") === client.state()) resolve(params);
        return params.get("state") === client.state();
      };
      listener.on("request", ({ url = "" }, response) => {
        const isAnswer = take(url);
        response.writeHead(isAnswer ? 200 : 400, { "content-type": "text/plain", connection: "close" });
        response.end(
          isAnswer
            ? "You can close this page, and go back to the terminal."
            : "This is not the login that Baton awaits.",
        );
      });
      void (async (): Promise<void> => {
        for await (const line of prompt.pasted) if (line.trim() && !take(line)) prompt.onBadPaste();
      })().catch(reject);
      setTimeout(() => reject(new Error("nobody finished it in time")), limits.mcpLoginMs).unref();
      prompt.visit(page.href);
    });
    const code = answer.get("code");
    if (!code) throw new Error(`it was refused (${answer.get("error_description") ?? answer.get("error")})`);
    await auth(client, { ...options, authorizationCode: code, iss: answer.get("iss") ?? undefined });
    saveLogin(home, name, login);
  } catch (error) {
    const reason = messageOf((error as Error).cause ?? error).replace(/\.$/, "");
    throw new BatonError("unauthenticated", `The login to "${name}" failed: ${reason}.`, { cause: error });
  } finally {
    listener.close().closeAllConnections();
  }
}

/** A server's refusal says where its OAuth metadata is, and which scope to ask for. */
async function challengeOf({ url, headers }: HttpMcpServer): Promise<{ resourceMetadataUrl?: URL; scope?: string }> {
  const response = await fetchInTime(url, {
    method: "POST",
    headers: { ...headers, "content-type": "application/json", accept: "application/json, text/event-stream" },
    body: JSON.stringify({ jsonrpc: "2.0", id: 0, method: "tools/list" }),
    redirect: "manual",
  });
  await response.body?.cancel();
  const { resourceMetadataUrl, scope } = extractWWWAuthenticateParams(response);
  return { resourceMetadataUrl, scope };
}
