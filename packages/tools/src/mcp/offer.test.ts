import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { limits } from "@baton/protocol";
import { toNodeHandler } from "@modelcontextprotocol/node";
import { createMcpHandler, McpServer } from "@modelcontextprotocol/server";
import { expect, onTestFinished, test } from "vitest";
import { fixture } from "../testing.ts";

async function listen(handler: Parameters<typeof createServer>[1]) {
  const http = createServer(handler).listen(0, "127.0.0.1");
  onTestFinished(() => http.close().closeAllConnections());
  await once(http, "listening");
  return { url: `http://127.0.0.1:${(http.address() as AddressInfo).port}/mcp`, headers: {} };
}

/** A server of an earlier specification, written without an SDK, which lists and answers whatever it is given. */
function looseServer(
  tools: unknown[],
  answer = (params: unknown): object => ({ content: [], structuredContent: params }),
) {
  return listen(async (request, response) => {
    if (request.method !== "POST") return void response.writeHead(405).end();
    const { id, method, params } = JSON.parse(await text(request));
    const info = {
      protocolVersion: "2025-06-18",
      capabilities: { tools: {} },
      serverInfo: { name: "s", version: "1" },
    };
    const results: Record<string, () => object> = {
      initialize: () => info,
      "tools/list": () =>
        params.cursor ? { tools: tools.slice(1) } : { tools: tools.slice(0, 1), nextCursor: "rest" },
      "tools/call": () => answer({ name: params.name, input: params.arguments }),
    };
    if (!results[method]) return void response.writeHead(id === undefined ? 202 : 500).end();
    response.writeHead(200, { "content-type": "application/json" });
    response.end(JSON.stringify({ jsonrpc: "2.0", id, result: results[method]() }));
  });
}

/** A server that speaks only specification 2026-07-28. */
function currentServer(register: (server: McpServer) => void) {
  const build = () => {
    const server = new McpServer({ name: "s", version: "1" }, { instructions: "Search before you create." });
    register(server);
    return server;
  };
  return listen(toNodeHandler(createMcpHandler(build, { legacy: "reject" })));
}

const mcpNames = ({ specs }: { specs: readonly { name: string }[] }) =>
  specs.map(({ name }) => name).filter((name) => name.startsWith("mcp_"));

test("only the tool that can't be fitted is left out, and it is named", async () => {
  const s = await looseServer([
    { name: "odd", inputSchema: { properties: { "a[]": { type: "array" } } }, outputSchema: { required: ["x"] } },
    { name: "hopeless", inputSchema: { type: "string" } },
    "rubbish",
    { name: "bare", description: null },
  ]);
  const { toolbox, run } = await fixture({ mcpServers: { s } });
  expect(mcpNames(toolbox)).toEqual(["mcp__s__odd", "mcp__s__bare"]);
  expect(toolbox.problems).toEqual([expect.stringMatching(/"s".*hopeless, since its input is not an object/)]);
  expect(await run("mcp__s__odd", { a__: [1] })).toEqual({
    status: "success",
    output: '{"name":"odd","input":{"a[]":[1]}}',
  });
});

test.each([
  ["Found one.", { id: 7 }, 'Found one.\n{"id":7}'],
  ['{ "id": 7 }', { id: 7 }, '{ "id": 7 }'],
  ["seven", { result: "seven" }, "seven"],
])("the text %j with the structured content %j", async (text, structuredContent, output) => {
  const s = await looseServer([{ name: "t" }], () => ({ content: [{ type: "text", text }], structuredContent }));
  expect((await (await fixture({ mcpServers: { s } })).run("mcp__s__t", {})).output).toBe(output);
});

test("a large set is offered through a search, and its calls are judged by their own names", async () => {
  const many = Array.from({ length: 300 }, (_, index) => ({ name: `tool${index}`, description: "Does a thing" }));
  const large = await looseServer([...many, { name: "createIssue", description: "Opens a ticket" }]);
  const { toolbox, run, judge } = await fixture({ mcpServers: { large, small: await looseServer([{ name: "t" }]) } });
  expect(mcpNames(toolbox)).toEqual(["mcp__small__t", "mcp_search", "mcp_call"]);
  for (const query of ["create an issue", "tickets"])
    expect((await run("mcp_search", { query })).output).toMatch(/^{"name":"mcp__large__createIssue".*"parameters"/);

  const call = { name: "mcp__large__createIssue", input: '{"title":"a"}' };
  expect(await judge("mcp_call", call)).toMatchObject({ verdict: "ask", hasSideEffects: true, rules: [call.name] });
  expect((await judge("mcp_call", call, { allow: ["mcp__large__*"] })).verdict).toBe("allow");
  expect((await judge("mcp_call", { name: "bash", input: { command: "ls" } })).verdict).toBe("invalid");
  expect((await run("mcp_call", call)).output).toBe('{"name":"createIssue","input":{"title":"a"}}');
});

test("a server's instructions reach the model, and a stop cancels its call", async () => {
  const stop = new AbortController();
  let isCancelled = false;
  const s = await currentServer((server) =>
    server.registerTool("wait", {}, async ({ mcpReq }) => {
      stop.abort();
      await once(mcpReq.signal, "abort");
      isCancelled = true;
      return { content: [] };
    }),
  );
  const { toolbox, run } = await fixture({ mcpServers: { s } });
  expect((await toolbox.projectKnowledge()).text).toContain("Search before you create.");
  expect((await run("mcp__s__wait", {}, { stop: stop.signal })).status).toBe("cancelled");
  await expect.poll(() => isCancelled, { timeout: 30_000 }).toBe(true);
});

test("progress is shown, and extends the timeout", async () => {
  const usual = limits.mcpCallTimeoutMs;
  Object.assign(limits, { mcpCallTimeoutMs: 1500 });
  onTestFinished(() => void Object.assign(limits, { mcpCallTimeoutMs: usual }));
  const s = await currentServer((server) => {
    server.registerTool("silent", {}, () => new Promise(() => {}));
    server.registerTool("slow", {}, async ({ mcpReq }) => {
      for (let progress = 1; progress <= 20; progress++) {
        const params = { progressToken: mcpReq._meta?.progressToken ?? "", progress, total: 20 };
        await mcpReq.notify({ method: "notifications/progress", params });
        await sleep(100);
      }
      return { content: [] };
    });
  });
  const { run } = await fixture({ mcpServers: { s } });
  let shown = "";
  const outcomes = [run("mcp__s__slow", {}, { onOutput: (text) => (shown += text) }), run("mcp__s__silent", {})];
  expect(await Promise.all(outcomes)).toMatchObject([
    { status: "success" },
    { output: expect.stringContaining("timed out") },
  ]);
  expect(shown).toContain("19/20\n");
});

test("a program that speaks only the current specification is used", async () => {
  const program = `
    const { McpServer } = await import(${JSON.stringify(import.meta.resolve("@modelcontextprotocol/server"))});
    const { serveStdio } = await import(${JSON.stringify(import.meta.resolve("@modelcontextprotocol/server/stdio"))});
    serveStdio(() => {
      const server = new McpServer({ name: "s", version: "1" });
      server.registerTool("t", {}, () => ({ content: [{ type: "text", text: "current" }] }));
      return server;
    }, { legacy: "reject" });`;
  const s = { command: process.execPath, args: ["--input-type=module", "-e", program], env: {} };
  expect((await (await fixture({ mcpServers: { s } })).run("mcp__s__t", {})).output).toBe("current");
});
