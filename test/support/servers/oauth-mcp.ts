import { createHash, randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { toNodeHandler } from "@modelcontextprotocol/node";
import { createMcpHandler, McpServer } from "@modelcontextprotocol/server";

/**
 * An MCP server behind its own OAuth server, which approves every login. It checks PKCE, the redirect and the resource,
 * and each refresh token works once.
 */
export async function startOAuthMcp({ registers = true } = {}) {
  const mcp = toNodeHandler(
    createMcpHandler(() => {
      const server = new McpServer({ name: "private", version: "1" });
      server.registerTool("whoami", {}, () => ({ content: [{ type: "text", text: "a member" }] }));
      return server;
    }),
  );
  const state = { accessTokens: new Set<string>(), refreshTokens: new Set<string>(), refreshes: 0, scope: "" };
  const redirects = new Map<string, string[] | undefined>([["known-client", undefined]]);
  const codes = new Map<string, URLSearchParams>();

  function grant(form: URLSearchParams) {
    if (form.get("resource") !== `${origin}/mcp`) return false;
    if (form.get("grant_type") === "refresh_token")
      return ++state.refreshes && state.refreshTokens.delete(`${form.get("refresh_token")}`);
    const asked = codes.get(`${form.get("code")}`);
    const challenge = createHash("sha256")
      .update(`${form.get("code_verifier")}`)
      .digest("base64url");
    return asked?.get("code_challenge") === challenge && asked.get("redirect_uri") === form.get("redirect_uri");
  }

  const http = createServer(async (request, response) => {
    const { pathname, searchParams: query } = new URL(request.url ?? "", origin);
    const json = (body: object, status = 200) =>
      void response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
    switch (pathname) {
      case "/mcp": {
        if (state.accessTokens.has(`${request.headers.authorization?.slice(7)}`)) return mcp(request, response);
        const challenge = `Bearer resource_metadata="${origin}/about", scope="tools"`;
        return void response.writeHead(401, { "www-authenticate": challenge }).end();
      }
      case "/about":
        return json({ resource: `${origin}/mcp`, authorization_servers: [`${origin}/oauth`] });
      case "/.well-known/oauth-authorization-server/oauth":
        return json({
          issuer: `${origin}/oauth`,
          authorization_endpoint: `${origin}/oauth/authorize`,
          token_endpoint: `${origin}/oauth/token`,
          registration_endpoint: registers ? `${origin}/oauth/register` : undefined,
          response_types_supported: ["code"],
          code_challenge_methods_supported: ["S256"],
          authorization_response_iss_parameter_supported: true,
        });
      case "/oauth/register": {
        const client = { ...JSON.parse(await text(request)), client_id: randomUUID() };
        redirects.set(client.client_id, client.redirect_uris);
        return json(client, 201);
      }
      case "/oauth/authorize": {
        const [client, redirect] = [`${query.get("client_id")}`, `${query.get("redirect_uri")}`];
        if (!redirects.has(client) || redirects.get(client)?.includes(redirect) === false) return json({}, 400);
        const code = randomUUID();
        codes.set(code, query);
        state.scope = `${query.get("scope")}`;
        const answer = new URLSearchParams({ code, state: `${query.get("state")}`, iss: `${origin}/oauth` });
        return void response.writeHead(302, { location: `${redirect}?${answer}` }).end();
      }
      case "/oauth/token": {
        if (!grant(new URLSearchParams(await text(request)))) return json({ error: "invalid_grant" }, 400);
        const tokens = { access_token: randomUUID(), refresh_token: randomUUID(), token_type: "Bearer" };
        state.accessTokens.add(tokens.access_token);
        state.refreshTokens.add(tokens.refresh_token);
        return json(tokens);
      }
      default:
        return json({}, 404);
    }
  });
  await once(http.listen(0, "127.0.0.1"), "listening");
  const origin = `http://127.0.0.1:${(http.address() as AddressInfo).port}`;
  return { url: `${origin}/mcp`, state, close: () => http.close().closeAllConnections() };
}
