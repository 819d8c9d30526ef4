import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { createRequire } from "node:module";
import type { AddressInfo } from "node:net";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { expect, onTestFinished, test, vi } from "vitest";
import { fixture, quietly, sleeper } from "../testing.ts";
import { toolName } from "./server.ts";

const reference = (path: string) =>
  createRequire(import.meta.url).resolve(`@modelcontextprotocol/server-everything/dist/${path}`);

/** The reference server's own HTTP entry listens on every interface, so it is mounted on a loopback one here. */
async function referenceOverHttp() {
  const { createServer: createReference } = await import(reference("server/index.js"));
  const sessions = new Map<string, StreamableHTTPServerTransport>();
  const servers: {
    registerTool(name: string, config: object, run: (extra: never) => object): void;
    sendToolListChanged(): void;
  }[] = [];
  const faults: number[] = [];
  const http = createServer(async (request, response) => {
    if (request.headers.authorization !== "Bearer right") return void response.writeHead(401).end("bad token");
    if (request.method === "POST" && faults.length > 0) return void response.writeHead(faults.pop() ?? 0).end();
    const id = request.headers["mcp-session-id"];
    if (id) return sessions.get(String(id))?.handleRequest(request, response) ?? void response.writeHead(404).end();
    const newId = randomUUID();
    const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: () => newId });
    sessions.set(newId, transport);
    const { server } = createReference();
    servers.push(server);
    await server.connect(transport);
    await transport.handleRequest(request, response);
  }).listen(0, "127.0.0.1");
  onTestFinished(() => http.close().closeAllConnections());
  await once(http, "listening");
  const url = `http://127.0.0.1:${(http.address() as AddressInfo).port}/mcp`;
  return { config: { url, headers: { authorization: "Bearer right" } }, sessions, servers, faults };
}

test("uses the reference server over stdio", async () => {
  onTestFinished(() => void vi.unstubAllEnvs());
  vi.stubEnv("OPENAI_API_KEY", "s3cret");
  const ref = { command: process.execPath, args: [reference("index.js"), "stdio"], env: { OWN: "given" } };
  const { run, judge, toolbox, tools, root } = await fixture({ mcpServers: { ref } });
  expect(toolbox.problems).toEqual([]);
  expect((await tools.open({ sessionId: "s2", root })).specs).toBe(toolbox.specs);

  expect(await run("mcp__ref__echo", { message: "中" })).toEqual({ status: "success", output: "Echo: 中" });
  expect((await run("mcp__ref__get-sum", { a: "x" })).status).toBe("error");
  expect((await run("mcp__ref__get-tiny-image", {})).images).toMatchObject([{ mediaType: "image/png" }]);
  const { output: environment } = await run("mcp__ref__get-env", {});
  expect([environment.includes("given"), environment.includes("s3cret")]).toEqual([true, false]);

  const asked = await judge("mcp__ref__echo", {}, { level: "sandboxed" });
  expect(asked).toMatchObject({ verdict: "ask", hasSideEffects: true, rules: ["mcp__ref__echo"] });
  expect((await judge("mcp__ref__echo", {}, { allow: ["mcp__ref__*"] })).verdict).toBe("allow");
  expect((await judge("mcp__ref__echo", {}, { level: "read-only" })).verdict).toBe("deny");
});

test("a stdio server that dies is started again", async () => {
  const args = ["-c", 'OWN_PID=$$ exec "$0" "$1"', process.execPath, reference("index.js")];
  const { run } = await fixture({ mcpServers: { ref: { command: "sh", args, env: {} } } });
  const pid = async () => Number(/"OWN_PID": "(\d+)"/.exec((await run("mcp__ref__get-env", {})).output)?.[1]);
  const first = await pid();
  process.kill(first, "SIGKILL");
  await expect.poll(pid, { timeout: 30_000 }).toSatisfy((next: number) => next > 0 && next !== first);
});

test("a stdio server may log to stdout, and what it started ends with it", async () => {
  const [started, ended]: number[][] = [[], []];
  const { sleep, count } = sleeper();
  const args = ["-c", `echo Starting; ${sleep} & exec "$0" "$1"`, process.execPath, reference("index.js")];
  const { run, tools } = await fixture({
    mcpServers: { ref: { command: "sh", args, env: {} } },
    onProcessStart: (id) => id.group && started.push(id.group),
    onProcessEnd: (id) => id.group && ended.push(id.group),
  });
  expect((await run("mcp__ref__echo", { message: "a" })).output).toBe("Echo: a");
  expect([count(), started.length, ended]).toEqual([1, 1, []]);
  await tools.close();
  await expect.poll(() => [count(), ended], { timeout: 30_000 }).toEqual([0, started]);
});

test("over HTTP, calls that meet a forgotten session are made in a new one", async () => {
  const { config, sessions } = await referenceOverHttp();
  const { run } = await fixture({ mcpServers: { ref: config } });
  const echo = async (message: string) => (await run("mcp__ref__echo", { message })).output;
  expect(await echo("a")).toBe("Echo: a");
  sessions.clear();
  expect(await Promise.all([echo("b"), echo("c")])).toEqual(["Echo: b", "Echo: c"]);
  expect([...sessions.values()].filter(({ sessionId }) => sessionId)).toHaveLength(1);
});

test("over HTTP, a call that fails in any other way is never repeated, and the next connects again", async () => {
  const { config, faults } = await referenceOverHttp();
  const { run } = await fixture({ mcpServers: { ref: config } });
  faults.push(502);
  expect((await run("mcp__ref__echo", { message: "a" })).output).toMatch(/may have had effects.*502/);
  expect((await run("mcp__ref__echo", { message: "b" })).output).toBe("Echo: b");
});

test("a stop sends the cancellation of earlier specifications", async () => {
  const { config, servers } = await referenceOverHttp();
  const { tools, root } = await fixture({ mcpServers: { ref: config } });
  const stop = new AbortController();
  let cancelled: AbortSignal | undefined;
  const wait = ({ signal }: { signal: AbortSignal }) => {
    cancelled = signal;
    stop.abort();
    return new Promise(() => {});
  };
  const server = servers.at(-1);
  server?.registerTool("wait", {}, wait);
  // The notice of a new tool is lost until the client's event stream is open.
  const judged = await vi.waitUntil(async () => {
    server?.sendToolListChanged();
    const call = await (await tools.open({ sessionId: "s", root })).judge(
      "mcp__ref__wait",
      {},
      { level: "full", allow: [] },
    );
    return "run" in call && call;
  }, 30_000);
  expect((await judged.run({ ...quietly(), stop: stop.signal })).status).toBe("cancelled");
  await expect.poll(() => cancelled?.aborted, { timeout: 30_000 }).toBe(true);
});

test("a later turn gets the tools that a server adds", async () => {
  const { config, servers } = await referenceOverHttp();
  const { tools, root } = await fixture({ mcpServers: { ref: config } });
  let added = 0;
  // A notice is lost until the client's event stream is open, so each try adds another.
  const addAndList = async () => {
    servers.at(-1)?.registerTool(`new${added++}`, {}, () => ({ content: [] }));
    return (await tools.open({ sessionId: "s1", root })).specs.map(({ name }) => name);
  };
  await expect.poll(addAndList, { timeout: 30_000 }).toContain("mcp__ref__new0");
});

test("servers that are down are problems, and the other tools work", async () => {
  const { config } = await referenceOverHttp();
  const { toolbox, run, judge } = await fixture({
    mcpServers: {
      missing: { command: "/no/such/program", args: [], env: {} },
      crashing: { command: "sh", args: ["-c", "read request; echo needs a token >&2; exit 1"], env: {} },
      refusing: { ...config, headers: { authorization: "Bearer wrong" } },
      unset: { ...config, unsetEnv: "MY_TOKEN" },
      up: config,
    },
  });
  expect(toolbox.problems).toEqual([
    expect.stringMatching(/"missing".*not found/),
    expect.stringMatching(/"crashing".*needs a token/),
    expect.stringMatching(/"refusing".*bad token/),
    expect.stringMatching(/"unset".*MY_TOKEN is not set/),
  ]);
  expect((await run("mcp__up__echo", { message: "a" })).status).toBe("success");
  expect(await judge("mcp__missing__echo", {})).toEqual({
    verdict: "invalid",
    message: expect.stringContaining("down"),
  });
});

test("tool names are legal and distinct", () => {
  const long = "x".repeat(80);
  const pairs = [
    ["a", "b.c"],
    ["a", "b_c"],
    ["a", "中"],
    ["a", "文"],
    ["a", `${long}1`],
    ["a", `${long}2`],
    ["a__b", "c"],
    ["a", "b__c"],
  ] as const;
  const names = pairs.map(([server, tool]) => toolName(server, tool));
  expect(new Set(names).size).toBe(pairs.length);
  for (const name of names) expect(name).toMatch(/^[a-zA-Z0-9_-]{1,64}$/);
});
