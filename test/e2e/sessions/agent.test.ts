import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { type Cluster, startCluster } from "../../support/cluster.ts";
import { eventually } from "../../support/eventually.ts";
import { type ScriptRequest, steps } from "../../support/model/model.ts";
import {
  bash,
  begin,
  collect,
  gate,
  ofType,
  read,
  runTurn,
  untilExists,
  Window,
  write,
} from "../../support/sessions.ts";

let cluster: Cluster;
beforeAll(async () => {
  cluster = await startCluster({ nodes: { a: ["--slots", "1"], b: ["--label", "role=build"] } });
});
afterAll(() => cluster.stop());

const ask = { settings: { permissions: "ask" } };
const onB = { placement: { preferNode: "b" } };
const lastRequest = () => cluster.model.requests.at(-1) as ScriptRequest;
const isSummaryRequest = ({ tools }: ScriptRequest) => tools.length === 0;

async function failOver(window: Window, node = "b") {
  const moves = window.all("node_changed").length;
  await cluster.kill(node);
  await window.seen("node_changed", moves + 1);
  await cluster.restart(node);
}

describe("approvals", () => {
  test("a call waits, without a slot, until it is approved or denied", async () => {
    cluster.model.script = ({ prompt, round }) =>
      prompt === "go" && round === 0 ? { calls: [write("x", "1"), bash("echo no")] } : "ok";
    const window = await begin(cluster.client, "go", { ...ask, placement: { node: "a" } });
    await window.becomes("needs_input");
    expect((await runTurn(cluster.client, "other", { placement: { node: "a" } })).at(-1)).toMatchObject({
      reason: "completed",
    });
    await window.send("/approve");
    await window.becomes(({ pending }) => pending[0]?.summary.includes("echo no"));
    await window.send("/deny use the other script");
    await window.seen("done");
    expect(window.all("tool_result")).toMatchObject([
      { status: "success" },
      { status: "denied", output: expect.stringContaining("other script") },
    ]);
    await expect(window.send("/approve")).rejects.toThrow("No call is waiting");
  });

  test("`session` allows the rule in this session, `always` in every one, and neither covers a compound", async () => {
    cluster.model.script = ({ prompt, round }) => (round === 0 ? { calls: [bash(prompt)] } : "ok");
    const window = await begin(cluster.client, "git version", ask);
    await window.becomes("needs_input");
    await window.send("/approve session");
    await window.seen("done");
    expect(window.all("answered")).toMatchObject([{ answer: { decision: "session" } }]);
    await window.send("git version");
    await window.seen("done", 2);
    await window.send("git version && touch x");
    await window.becomes("needs_input");
    await window.send("/stop");

    const second = await begin(cluster.client, "git version", ask);
    const [rule] = (await second.becomes("needs_input")).pending[0]?.rules ?? [];
    await second.send("/approve always");
    expect(ofType(await runTurn(cluster.client, "git version", ask), "approval_requested")).toEqual([]);
    await second.send(`/permissions forget ${rule}`);
    await (await begin(cluster.client, "git version", ask)).becomes("needs_input");
  });

  test("an `always` rule starts and ends at once in other running sessions", async () => {
    const [second, third] = [gate(), gate()];
    const version = { calls: [bash("git --version")] };
    cluster.model.script = ({ prompt, round }) =>
      (prompt === "other"
        ? [
            { ...version, hold: second.opened },
            { ...version, hold: third.opened },
          ]
        : [version])[round] ?? "ok";
    const other = await begin(cluster.client, "other", ask);
    await other.becomes("running");
    const window = await begin(cluster.client, "go", ask);
    const [rule] = (await window.becomes("needs_input")).pending[0]?.rules ?? [];
    await window.send("/approve always");
    await window.seen("done");
    second.open();
    expect(await other.seen("tool_result")).toMatchObject({ status: "success" });

    await window.send(`/permissions forget ${rule}`);
    await window.send("go");
    await window.becomes("needs_input");
    third.open();
    await other.becomes("needs_input");
    expect(other.all("tool_result")).toHaveLength(1);
    await Promise.all([window.send("/stop"), other.send("/stop")]);
  });

  test("a refused prompt changes nothing, though it came with a higher level", async () => {
    const before = await cluster.client.create(ask);
    const session = { resumeSessionId: before.id, settings: { permissions: "full" } };
    await expect(runTurn(cluster.client, "", session)).rejects.toThrow("The message is empty");
    expect(await cluster.client.api.sessions.get({ sessionId: before.id })).toEqual(before);
  });

  test("raising the level settles the call that waits", async () => {
    cluster.model.script = steps({ calls: [write("x", "1")] }, "ok");
    const window = await begin(cluster.client, "go", ask);
    await window.becomes("needs_input");
    await window.send("/permissions edit");
    expect(await window.becomes("idle")).toMatchObject({ lastDone: "completed", pending: [] });
  });

  test("a denial stands even if the level is raised before the node hears of it", async () => {
    cluster.model.script = steps({ calls: [write("x", "1")] }, "ok");
    const window = await begin(cluster.client, "go", { ...ask, placement: { node: "a" } });
    await window.becomes("needs_input");
    await cluster.kill("a");
    await window.send("/deny");
    await window.send("/permissions full");
    await cluster.restart("a");
    expect(await window.seen("tool_result")).toMatchObject({ status: "denied" });
  });

  test("an unattended turn is denied, and read-only never asks", async () => {
    cluster.model.script = steps({ calls: [write("x", "1")] }, "ok");
    const unattended = await collect(cluster.client.run({ text: "go", unattended: true }));
    expect(ofType(unattended, "tool_result")).toMatchObject([{ status: "denied" }]);
    const readOnly = await runTurn(cluster.client, "go", {
      settings: { permissions: "read-only", allow: ["write_file"] },
    });
    expect([ofType(readOnly, "approval_requested").length, ofType(readOnly, "tool_result")[0]?.status]).toEqual([
      0,
      "denied",
    ]);
  });
});

test("tasks and questions are in the log, and a question is answered after a failover", async () => {
  const tasks = [{ text: "Ask", status: "in_progress" }];
  const questions = [{ text: "Which?", options: ["red", "green", "blue"], multiple: true }, { text: "Why?" }];
  const calls = [
    { name: "update_tasks", input: { tasks } },
    { name: "ask_user", input: { questions } },
  ];
  cluster.model.script = steps({ calls }, "ok");
  const window = await begin(cluster.client, "go", onB);
  await window.becomes("needs_input");
  await failOver(window);
  await expect(window.send("/answer 1")).rejects.toThrow("2 questions");
  await window.send("/answer 1, 3 | because");
  await window.seen("done");
  expect(window.all("tasks_updated")).toMatchObject([{ tasks }]);
  expect(lastRequest().results[1]).toBe("Which?\n> red, blue\n\nWhy?\n> because");
});

describe("subagents", () => {
  const spawn = (prompt: string, more = {}) => ({ name: "spawn_subagent", input: { prompt, ...more } });
  /** The parent makes `calls`; a child runs its prompt as a command and answers with the output. */
  const family =
    (calls: object[], then: object[] = []) =>
    (request: ScriptRequest) => {
      const { prompt, round, results } = request;
      if (prompt !== "parent") return round === 0 ? { calls: [bash(prompt)] } : `child: ${results[0]?.trim()}`;
      return [{ calls }, ...(then.length > 0 ? [{ calls: then }] : [])][round] ?? "Done.";
    };

  test("several share a one-slot node and the parent's workspace; one elsewhere gets a copy", async () => {
    const calls = [
      write("seed", "s"),
      spawn("echo 1 > one"),
      spawn("echo 2 > two"),
      spawn("cat seed; touch far", { labels: { role: "build" } }),
    ];
    cluster.model.script = family(calls, [bash("ls")]) as never;
    const events = await runTurn(cluster.client, "parent", { placement: { node: "a" } });
    const outputs = ofType(events, "tool_result").map(({ output }) => output.trim());
    expect(outputs).toContain("child: s");
    expect(outputs.at(-1)).toBe("one\nseed\ntwo");
    const sessionId = events[0]?.sessionId as string;
    expect([...(await cluster.client.tree(sessionId, "current")).keys()].sort()).toEqual(["one", "seed", "two"]);
    expect((await cluster.client.api.sessions.get({ sessionId })).usage?.outputTokens).toBe(90);
    const listed = await cluster.client.api.sessions.list({ search: "seed far" });
    // The parent's call holds these words. The child, whose prompt they are, is not listed.
    expect(listed.sessions.map(({ id }) => id)).toEqual([sessionId]);
  });

  test("a child's approval shows in the parent and is answered there", async () => {
    cluster.model.script = family([spawn("echo hello")]) as never;
    const window = await begin(cluster.client, "parent", ask);
    expect((await window.becomes("needs_input")).pending[0]?.sessionId).toBe(
      window.all("subagent_started")[0]?.childId,
    );
    await window.send("/approve");
    await window.seen("done");
    expect(window.all("tool_result")).toMatchObject([{ output: "child: hello" }]);
  });

  test("a failover takes parent and child along, and starts no second child", async () => {
    cluster.model.script = family([spawn(untilExists("never"))]) as never;
    const window = await begin(cluster.client, "parent", onB);
    const child = new Window(cluster.client, (await window.seen("subagent_started")).childId);
    await child.prints("started");
    await failOver(window);
    await window.seen("done");
    child.close();
    expect(window.all("subagent_started")).toHaveLength(1);
    expect(window.all("tool_result")).toMatchObject([
      { status: "success", output: expect.stringContaining("may have run") },
    ]);
  });

  test("stopping the parent stops the child; an unknown node is an error result", async () => {
    cluster.model.script = family([spawn("x", { node: "nope" }), spawn(untilExists("never"), { node: "a" })]) as never;
    const window = await begin(cluster.client, "parent", onB);
    const child = new Window(cluster.client, (await window.seen("subagent_started", 2)).childId);
    await child.prints("started");
    expect(await window.seen("tool_result")).toMatchObject({
      status: "error",
      output: expect.stringContaining("a, b"),
    });
    await window.send("/stop");
    expect(await child.seen("done")).toMatchObject({ reason: "stopped" });
    child.close();
  });
});

describe("long sessions", () => {
  test("the history is compacted before the window fills, and the log keeps everything", async () => {
    let rounds = 0;
    cluster.model.script = (request) => {
      if (isSummaryRequest(request)) return "So far: files were written.";
      const calls = [write(`f${++rounds}`, "x".repeat(60_000))];
      return rounds > 12 ? "Done." : { calls, usage: { inputTokens: JSON.stringify(request.messages).length / 3 } };
    };
    const events = await runTurn(cluster.client, "go");
    expect(ofType(events, "compacted").length).toBeGreaterThan(0);
    expect(ofType(events, "tool_result")).toHaveLength(12);
    expect(lastRequest().messages[0]?.text).toContain("So far: files were written.");
    expect(JSON.stringify(lastRequest().messages)).toContain("You are on the node");
  });

  test("an overflow is compacted and retried once; an empty summary is refused", async () => {
    const overflow = { status: 400, text: "This model's maximum context length is 8192 tokens." };
    let summary = " ";
    cluster.model.script = (request) => {
      if (isSummaryRequest(request)) return summary;
      return request.prompt === "first" || request.messages[0]?.text.startsWith("<summary>")
        ? "word ".repeat(500)
        : overflow;
    };
    const window = await begin(cluster.client, "first", { busyMode: "queue" });
    await window.send("second");
    expect(await window.seen("done", 2)).toMatchObject({ reason: "failed" });
    expect(window.all("compacted")).toEqual([]);
    summary = "Earlier.";
    await window.send("third");
    expect(await window.seen("done", 3)).toMatchObject({ reason: "completed" });
    expect(lastRequest().prompt).toBe("third");
  });

  test("an overflow that outlasts the compaction fails the turn after one retry", async () => {
    const overflow = { status: 400, text: "This model's maximum context length is 8192 tokens." };
    cluster.model.script = (request) =>
      isSummaryRequest(request) ? "Earlier." : request.prompt === "first" ? "word ".repeat(500) : overflow;
    const from = cluster.model.requests.length;
    const window = await begin(cluster.client, "first", { busyMode: "queue" });
    await window.send("second");
    expect(await window.seen("done", 2)).toMatchObject({ reason: "failed" });
    expect(window.all("error")).toMatchObject([{ code: "context_overflow" }]);
    expect(cluster.model.requests.slice(from).map(isSummaryRequest)).toEqual([false, false, true, false]);
  });

  test("/compact works between turns", async () => {
    cluster.model.script = (request) => (isSummaryRequest(request) ? "Short." : "ok");
    const window = await begin(cluster.client, "a long story");
    await window.seen("done");
    await window.send("/compact");
    await window.seen("compacted");
    await window.send("next");
    await window.seen("done", 2);
    expect(JSON.stringify(lastRequest().messages)).not.toContain("a long story");
  });

  test("each request extends the one before it, also on another node", async () => {
    const held = gate();
    const from = cluster.model.requests.length;
    cluster.model.script = steps(
      { thinking: "Hm.", calls: [write("a", "1"), read("a")] },
      { text: "Half", hold: held.opened },
    );
    const window = await begin(cluster.client, "go", onB);
    await eventually(() => cluster.model.requests.length === from + 2 && window.all("tool_result").length === 2);
    await failOver(window);
    held.open();
    await window.seen("done");
    const [, before, after] = cluster.model.requests
      .slice(from)
      .map(({ body }) => body as { messages: object[]; tools: object });
    expect(JSON.stringify(after?.messages.slice(0, before?.messages.length))).toBe(JSON.stringify(before?.messages));
    expect(after?.tools).toEqual(before?.tools);
  });
});

test("attachments reach the model as images, as text, or as files in the workspace", async () => {
  const pixel = Buffer.from(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==",
    "base64",
  );
  cluster.model.script = steps({ calls: [bash("wc -c < .baton/attachments/*/data.bin")] }, "ok");
  const window = await begin(cluster.client, "");
  const attachments = await Promise.all([
    cluster.client.attach(window.id, { name: "dot.png", mediaType: "image/png", bytes: pixel }),
    cluster.client.attach(window.id, {
      name: "note.txt",
      mediaType: "text/plain",
      bytes: Buffer.from("\uFEFFsalut, țară"),
    }),
    cluster.client.attach(window.id, {
      name: "data.bin",
      mediaType: "application/octet-stream",
      bytes: Buffer.alloc(3_000_000),
    }),
  ]);
  await cluster.client.send(window.id, "look", { attachments });
  await window.seen("done");
  expect(lastRequest().messages[0]).toMatchObject({ text: "look", images: 1 });
  expect(JSON.stringify(lastRequest().messages)).toContain("<file>\\nsalut, țară");
  expect(lastRequest().results[0]?.trim()).toBe("3000000");
});

test("AGENTS.md is told once, and again when it changes", async () => {
  const dir = cluster.directory();
  writeFileSync(join(dir, "AGENTS.md"), "Use tabs.");
  cluster.model.script = () => "ok";
  const window = await begin(cluster.client, "one", {
    workspace: { kind: "fixed", node: "b", dir },
    busyMode: "queue",
  });
  await window.send("two");
  await window.seen("done", 2);
  writeFileSync(join(dir, "AGENTS.md"), "Use spaces.");
  await window.send("three");
  await window.seen("done", 3);
  const told = window.all("context").filter(({ subject }) => subject === "project");
  expect(told.map(({ text }) => /tabs|spaces/.exec(text)?.[0])).toEqual(["tabs", "spaces"]);
});

test("a node's roots and highest level hold whatever the cluster asks", async () => {
  const [inside, outside] = [cluster.directory(), cluster.directory()];
  await cluster.join("capped", ["--root", inside, "--max-permissions", "edit"]);
  cluster.model.script = steps({ calls: [write("x", "1")] }, "ok");
  const at = (dir: string, permissions: string) => ({
    workspace: { kind: "fixed" as const, node: "capped", dir },
    settings: { permissions },
  });
  expect(ofType(await runTurn(cluster.client, "go", at(outside, "edit")), "error")[0]?.message).toContain(inside);
  expect(existsSync(join(outside, "x"))).toBe(false);

  const window = await begin(cluster.client, "go", at(inside, "full"));
  expect((await window.becomes("waiting")).waitingReason).toContain("allows at most edit");
  await window.send("/permissions edit");
  await window.seen("done");
  expect(readFileSync(join(inside, "x"), "utf8")).toBe("1");
});
