import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Readable, Writable } from "node:stream";
import { pathToFileURL } from "node:url";
import * as acp from "@agentclientprotocol/sdk";
import { Client as McpClient } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { batonPath } from "../../support/baton.ts";
import { type Cluster, startCluster } from "../../support/cluster.ts";
import { eventually } from "../../support/eventually.ts";
import type { Script } from "../../support/model/model.ts";
import { bash, begin, read, untilExists, write } from "../../support/sessions.ts";

const question = { name: "ask_user", input: { questions: [{ text: "Which?", options: ["red", "blue"] }] } };

const script: Script = ({ prompt, round, results }) => {
  if (prompt === "write" && round < 2) return { calls: [round === 0 ? read("note.txt") : write("note.txt", "new\n")] };
  if (round > 0) return `Got: ${results.join().trim()}`;
  if (prompt.startsWith("run ")) return { calls: [bash(prompt.slice(4))] };
  if (prompt === "ask") return { calls: [question] };
  if (prompt === "fail") return { status: 401, text: "No credit" };
  return { thinking: "Hm.", text: `You said: ${prompt}` };
};

let cluster: Cluster;
beforeAll(async () => {
  cluster = await startCluster({ script, localNode: true, nodes: { server: [] } });
});
afterAll(() => cluster.stop());

describe("baton acp", () => {
  type Choose = (request: acp.RequestPermissionRequest, signal: AbortSignal) => Promise<string> | string;

  async function openEditor(flags: string[] = [], choose: Choose = () => "once", env = {}) {
    const running = cluster.spawn(["acp", ...flags], { env });
    const { stdin, stdout } = running.child;
    const updates: acp.SessionUpdate[] = [];
    const bytes = Readable.toWeb(stdout.map((text) => Buffer.from(text))) as ReadableStream;
    const { agent } = acp
      .client({ name: "editor" })
      .onNotification("session/update", ({ params }) => void updates.push(params.update))
      .onRequest("session/request_permission", async ({ params, signal }) => ({
        outcome: { outcome: "selected", optionId: await choose(params, signal) },
      }))
      .onRequest("elicitation/create", () => ({ action: "accept", content: { q1: "blue" } }))
      .connect(acp.ndJsonStream(Writable.toWeb(stdin), bytes));
    onTestFinished(() => running.dispose());
    await agent.request("initialize", { protocolVersion: 1, clientCapabilities: { elicitation: { form: {} } } });
    const text = (kind = "agent_message_chunk") =>
      updates
        .map((update) =>
          update.sessionUpdate === kind ? ((update as acp.ContentChunk).content as acp.TextContent).text : "",
        )
        .join("");
    return {
      running,
      agent,
      updates,
      text,
      start: async (cwd = cluster.directory()) =>
        (await agent.request("session/new", { cwd, mcpServers: [] })).sessionId,
      say: async (sessionId: string, text: string) =>
        (await agent.request("session/prompt", { sessionId, prompt: [{ type: "text", text }] })).stopReason,
    };
  }

  test("an editor works in its project, and another lists the session and loads it", async () => {
    const cwd = cluster.directory();
    writeFileSync(join(cwd, "note.txt"), "old\n");
    const editor = await openEditor();
    const sessionId = await editor.start(cwd);
    const uri = pathToFileURL(join(cwd, "a b.ts")).href;
    const prompt: acp.ContentBlock[] = [
      { type: "text", text: "see " },
      { type: "resource", resource: { uri, text: "unsaved" } },
    ];
    expect(await editor.agent.request("session/prompt", { sessionId, prompt })).toEqual({ stopReason: "end_turn" });
    expect(editor.text()).toBe('You said: see @a b.ts\n\n<file name="a b.ts">\nunsaved\n</file>');
    expect([editor.text("agent_thought_chunk"), editor.text("user_message_chunk")]).toEqual(["Hm.", ""]);

    await editor.say(sessionId, "write");
    expect(readFileSync(join(cwd, "note.txt"), "utf8")).toBe("new\n");
    const diff = { type: "diff", path: join(cwd, "note.txt"), oldText: "old\n", newText: "new\n" };
    expect(editor.updates).toContainEqual(expect.objectContaining({ status: "completed", content: [diff] }));
    await editor.say(sessionId, "ask");
    expect(editor.text()).toMatch(/Got: .*blue$/s);
    editor.running.child.stdin.end();
    const { code, stdout, stderr } = await editor.running.result;
    expect([code, stderr]).toEqual([0, ""]);
    for (const line of stdout.trim().split("\n")) expect(JSON.parse(line).jsonrpc).toBe("2.0");

    const other = await openEditor();
    expect((await other.agent.request("session/list", { cwd })).sessions).toMatchObject([{ sessionId, cwd }]);
    expect((await other.agent.request("session/list", { cwd: cluster.root })).sessions).toEqual([]);
    await other.agent.request("session/load", { sessionId, cwd, mcpServers: [] });
    expect(other.text()).toBe(editor.text());
    expect(other.text("user_message_chunk")).toMatch(/^see @a b\.ts.*writeask$/s);
  });

  test("approvals go to the editor, and one that is answered elsewhere is withdrawn", async () => {
    const asked: acp.RequestPermissionRequest[] = [];
    const editor = await openEditor(["--node", "server", "--permissions", "ask"], async (request, signal) => {
      asked.push(request);
      if (asked.length < 3) return asked.length === 1 ? "deny" : "once";
      await cluster.client.send(request.sessionId, "/approve");
      await eventually(() => signal.aborted);
      return "deny";
    });
    const sessionId = await editor.start();
    for (const name of ["a", "b", "c"]) await editor.say(sessionId, `run touch ${name}; ls`);
    expect(editor.text()).toMatch(/Got: b\nc$/);
    expect(asked[0]?.toolCall.title).toContain("touch a");

    await editor.agent.request("session/set_mode", { sessionId, modeId: "full" });
    await editor.say(sessionId, "run touch d");
    await editor.say(sessionId, "/permissions");
    expect([asked.length, editor.text()]).toEqual([3, expect.stringMatching(/Permissions: full$/)]);
  });

  test("cancel stops the turn, and an editor that leaves does not", async () => {
    const editor = await openEditor(["--scratch", "--permissions", "full"]);
    const sessionId = await editor.start();
    const flag = join(cluster.directory(), "flag");
    const started = () => JSON.stringify(editor.updates).split("```\\nstarted").length - 1;
    const first = editor.say(sessionId, `run ${untilExists(flag)}`);
    await eventually(started);
    await editor.agent.notify("session/cancel", { sessionId });
    expect(await first).toBe("cancelled");

    editor.updates.length = 0;
    editor.say(sessionId, `run ${untilExists(flag)}`).catch(() => {});
    await eventually(started);
    editor.running.child.stdin.end();
    await editor.running.result;
    const other = await openEditor();
    await other.agent.request("session/load", { sessionId, cwd: cluster.root, mcpServers: [] });
    writeFileSync(flag, "");
    await eventually(() => other.text().endsWith("Got: started\nfinished"));
  });

  test("errors reach the editor with their cause", async () => {
    const editor = await openEditor(["--scratch"]);
    await expect(editor.say(await editor.start(), "fail")).rejects.toThrow("No credit");
    const load = editor.agent.request("session/load", { sessionId: "nothing", cwd: "/", mcpServers: [] });
    await expect(load).rejects.toMatchObject({ code: -32002, message: expect.stringContaining("no session") });
    const alone = await openEditor([], undefined, { BATON_HOME: cluster.homeOf("empty") });
    await expect(alone.start()).rejects.toThrow("baton up");
  });
});

describe("baton mcp serve", () => {
  async function connectAgent(flags: string[], cwd = cluster.directory()) {
    const client = new McpClient({ name: "agent", version: "1" });
    const args = [batonPath, "mcp", "serve", ...flags];
    const env = { BATON_HOME: cluster.homeOf("coordinator") };
    await client.connect(new StdioClientTransport({ command: process.execPath, args, cwd, env, stderr: "ignore" }));
    onTestFinished(() => client.close());
    return async (name: string, input: Record<string, unknown> = {}) => {
      const { isError, content, structuredContent } = await client.callTool({ name, arguments: input });
      if (isError) throw new Error(JSON.stringify(content));
      return structuredContent as Record<string, unknown>;
    };
  }

  test("an agent starts, watches, messages, stops and pulls a session", async () => {
    const cwd = cluster.directory();
    const flag = join(cluster.directory(), "flag");
    writeFileSync(join(cwd, "a.txt"), "mine\n");
    const call = await connectAgent(["--send", ".", "--permissions", "full"], cwd);
    const prompt = `run ${untilExists(flag)}; echo theirs >> a.txt`;
    const { session_id, cursor, state } = await call("start_session", { prompt, node: "server", wait_seconds: 0 });
    expect(state).toBe("running");
    writeFileSync(flag, "");
    const ended = await call("watch_session", { session_id, cursor });
    expect(ended).toMatchObject({
      state: "idle",
      node: "server",
      log: expect.stringMatching(/Got: started\nfinished\n$/),
    });
    expect(await call("pull_session", { session_id })).toMatchObject({ written: ["a.txt"] });
    expect(readFileSync(join(cwd, "a.txt"), "utf8")).toBe("mine\ntheirs\n");

    expect((await call("message_session", { session_id, text: "ask" })).next).toContain("Which?");
    await call("answer_question", { session_id, answers: ["red"] });
    expect((await call("watch_session", { session_id })).log).toMatch(/Got: .*red\n$/s);
    await call("message_session", { session_id, text: "run sleep 600", wait_seconds: 0 });
    await call("stop_session", { session_id });
    expect((await call("watch_session", { session_id })).next).toContain("stopped");
    expect((await call("list_sessions")).sessions).toContainEqual(expect.objectContaining({ session_id }));
  });

  test("it can't go beyond the user's flags", async () => {
    const cwd = cluster.directory();
    mkdirSync(join(cwd, ".git"));
    symlinkSync(cluster.directory(), join(cwd, "link"));
    const call = await connectAgent(["--node", "server", "--permissions", "ask"], cwd);
    const { session_id, next } = await call("start_session", { prompt: "run touch x" });
    expect(next).toContain("Only the user can approve");
    const elsewhere = { kind: "fixed", node: "server", dir: cluster.directory() } as const;
    const made = async (session: Parameters<typeof begin>[2]) => (await begin(cluster.client, "", session)).id;
    const refusals: [string, Record<string, unknown>, string][] = [
      ["start_session", { prompt: "x", permissions: "full" }, "permissions"],
      ["start_session", { prompt: "x", node: "local" }, "has chosen where"],
      ["message_session", { session_id, text: "/approve" }, "Slash commands"],
      ["message_session", { session_id, text: " /permissions full" }, "Slash commands"],
      ["answer_question", { session_id, answers: ["yes"] }, "No question"],
      ["message_session", { session_id: await made({}), text: "x" }, "--permissions full"],
      [
        "stop_session",
        { session_id: await made({ settings: { permissions: "ask", allow: ["bash"] } }) },
        "allows bash",
      ],
      [
        "stop_session",
        { session_id: await made({ settings: { permissions: "ask" }, workspace: elsewhere }) },
        "works in",
      ],
      ["stop_session", { session_id: await made({ settings: { permissions: "ask" } }) }, "other nodes"],
      ...["..", "link/new", ".git/hooks"].map((dir): (typeof refusals)[0] => [
        "pull_session",
        { session_id, dir },
        "only into",
      ]),
    ];
    for (const [tool, input, cause] of refusals) await expect(call(tool, input)).rejects.toThrow(cause);
    const session = await cluster.client.api.sessions.get({ sessionId: String(session_id) });
    expect(session).toMatchObject({ state: "needs_input", settings: { permissions: "ask", allow: [] } });
  });
});
