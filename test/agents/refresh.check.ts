// Providers replace a refresh token when it is used. If the new one stayed in a session, the user would be logged out.
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer, type RequestListener } from "node:http";
import { createServer as createTlsServer } from "node:https";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { ofType, runTurn } from "../support/sessions.ts";
import { canary, Fixture, writeFiles } from "./fixture.ts";

const jwt = (claims: object) =>
  ["{}", JSON.stringify(claims), "x"].map((part) => Buffer.from(part).toString("base64url")).join(".");
const account = { "https://api.openai.com/auth": { chatgpt_account_id: "account", chatgpt_plan_type: "plus" } };
const renewed = {
  access_token: jwt({ ...account, exp: 4e9 }),
  id_token: jwt(account),
  refresh_token: `${canary}-renewed`,
  expires_in: 36_000,
  scope: "user:inference",
};

/** Stands in for the makers' token endpoints, both directly and as the proxy through which HTTPS reaches them. */
async function startIssuer(dir: string) {
  const [key, cert] = [join(dir, "key.pem"), join(dir, "cert.pem")];
  const subject = ["-subj", "/CN=issuer", "-addext", "subjectAltName=DNS:*.claude.com,DNS:*.anthropic.com"];
  execFileSync("openssl", ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", key, "-out", cert, ...subject], {
    stdio: "ignore",
  });
  const answer: RequestListener = ({ url }, response) => {
    response.writeHead(url?.endsWith("/oauth/token") ? 200 : 404, { "content-type": "application/json" });
    response.end(JSON.stringify(url?.endsWith("/oauth/token") ? renewed : {}));
  };
  const secure = createTlsServer({ key: readFileSync(key), cert: readFileSync(cert) }, answer);
  const server = createServer(answer).on("connect", (_, socket) => {
    socket.on("error", () => {}).write("HTTP/1.1 200 OK\r\n\r\n");
    secure.emit("connection", socket);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return {
    HTTPS_PROXY: url,
    NO_PROXY: "127.0.0.1",
    NODE_EXTRA_CA_CERTS: cert,
    CODEX_REFRESH_TOKEN_URL_OVERRIDE: `${url}/oauth/token`,
  };
}

const old = `${canary}-expired`;
const logins = [
  [
    "claude",
    ".claude/.credentials.json",
    { claudeAiOauth: { accessToken: old, refreshToken: old, expiresAt: 1, scopes: ["user:inference"] } },
  ],
  [
    "codex",
    ".codex/auth.json",
    {
      tokens: {
        access_token: jwt({ ...account, exp: 1 }),
        id_token: jwt(account),
        refresh_token: old,
        account_id: "account",
      },
      last_refresh: "2020-01-01T00:00:00Z",
    },
  ],
] as const;

describe.each(logins)("%s", (agent, file, expired) => {
  const it = new Fixture(agent, []);

  test("a refreshed token goes to the user's own file, and is not stored", async () => {
    await it.addNode("laptop", { env: await startIssuer(it.cluster.directory()) });
    writeFiles(it.userOf("laptop"), { [file]: expired });
    const events = await runTurn(it.cluster.client, "Hello", { settings: { agent } });
    expect(readFileSync(join(it.userOf("laptop"), file), "utf8")).toContain(renewed.refresh_token);
    expect(ofType(events, "error")).toEqual([]);
    expect(it.requests.at(-1)?.key).toContain(renewed.access_token);
    const stored = await it.storedOf(events[0]?.sessionId ?? "");
    expect([canary, renewed.access_token].filter((secret) => stored.includes(secret))).toEqual([]);
  });
});
