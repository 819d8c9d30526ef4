import { statSync } from "node:fs";
import { join } from "node:path";
import { PassThrough } from "node:stream";
import type { HttpMcpServer } from "@baton/config";
import { expect, onTestFinished, test, vi } from "vitest";
import { startOAuthMcp } from "../../../../test/support/servers/oauth-mcp.ts";
import { fixture } from "../testing.ts";
import { logIn, readLogin } from "./login.ts";

async function setUp(options = {}, oauth: HttpMcpServer["oauth"] = {}) {
  const { url, state, close } = await startOAuthMcp(options);
  onTestFinished(close);
  const server = { url, headers: {}, oauth };
  const { tools, root, base, toolbox } = await fixture({ mcpServers: { private: server } });
  const home = join(base, "home");
  const pasted = new PassThrough({ objectMode: true });
  const onBadPaste = vi.fn();
  const open = () => tools.open({ sessionId: "s", root });
  return {
    ...{ state, home, server, toolbox, pasted, onBadPaste, open },
    logIn: (visit: (page: string) => unknown = fetch) => logIn(home, "private", server, { visit, pasted, onBadPaste }),
    async call() {
      const call = await (await open()).judge("mcp__private__whoami", {}, { level: "full", allow: [] });
      const { signal } = new AbortController();
      return "run" in call ? (await call.run({ stop: signal, detach: signal, onOutput() {} })).output : call.message;
    },
  };
}

const callbackOf = async (page: string) =>
  new URL(`${(await fetch(page, { redirect: "manual" })).headers.get("location")}`);

test("a login serves a running node, is refreshed once for all calls, and says when it has ended", async () => {
  const { toolbox, logIn, call, state, home } = await setUp();
  expect(toolbox.problems).toEqual([expect.stringContaining("baton mcp login private")]);
  await logIn();
  expect([await call(), state.scope]).toEqual(["a member", "tools"]);
  expect(statSync(join(home, "mcp/private.json")).mode & 0o777).toBe(0o600);

  state.accessTokens.clear();
  expect(await Promise.all([call(), call(), call()])).toEqual(Array(3).fill("a member"));
  expect(state.refreshes).toBe(1);

  state.accessTokens.clear();
  state.refreshTokens.clear();
  expect(await call()).toContain("baton mcp login private");
});

test("the browser's last address can be pasted, and only this login's is taken", async () => {
  const { logIn, call, pasted, onBadPaste } = await setUp();
  await logIn(async (page) => {
    const { href } = await callbackOf(page);
    pasted.write(href.replace("state=", "state=x"));
    pasted.write(href);
  });
  expect([await call(), onBadPaste.mock.calls.length]).toEqual(["a member", 1]);
});

test.each([
  [{ code: "", error: "access_denied" }, /refused \(access_denied\)/],
  [{ iss: "http://127.0.0.1:1" }, /issuer/i],
])("an answer with %j fails, and the earlier login stays", async (changes, message) => {
  const { logIn, call } = await setUp();
  await logIn();
  const failing = logIn(async (page) => {
    const callback = await callbackOf(page);
    for (const [key, value] of Object.entries(changes)) callback.searchParams.set(key, value);
    await fetch(callback).catch(() => {});
  });
  await expect(failing).rejects.toThrow(message);
  expect(await call()).toBe("a member");
});

test("a server without registration needs a client id", async () => {
  await expect((await setUp({ registers: false })).logIn()).rejects.toThrow("client_id");
  const { logIn, call } = await setUp({ registers: false }, { clientId: "known-client" });
  await logIn();
  expect(await call()).toBe("a member");
});

test("a token is not sent once the server's name stands for another address", async () => {
  const { logIn, home, server } = await setUp();
  await logIn();
  expect(readLogin(home, "private")?.tokens).toBeDefined();
  const { toolbox } = await fixture({
    batonHome: home,
    mcpServers: { private: { ...server, url: `${server.url}?b` } },
  });
  expect(toolbox.problems).toEqual([expect.stringContaining("needs a login")]);
});
