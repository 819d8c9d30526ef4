import { createReadStream, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { contentOf } from "../../support/canaries.ts";
import { eventually } from "../../support/eventually.ts";
import { modelKey } from "../../support/model/model.ts";
import { bash, begin, isRunning, read, runTurn, write } from "../../support/sessions.ts";

import {
  agentPid,
  canary,
  cluster,
  daemonOf,
  envCanary,
  lastRequest,
  lingers,
  play,
  sent,
  setUpAgents,
  shape,
  using,
  whoAsked,
} from "./outside.ts";

setUpAgents();

describe("fallback", () => {
  const broke = { status: 402, text: "Insufficient credits" };

  test("the turn goes on with the next, with the conversation and the files", async () => {
    play({ calls: [write("x", "by mine")] }, broke, broke, { calls: [read("x")] });
    const fallback = ["missing", "loader", "scripted-anthropic/test"];
    const window = await begin(cluster.client, "the task", using("mine", { fallback }));
    expect(await window.seen("done")).toMatchObject({ reason: "completed" });
    expect(cluster.model.requests.map(whoAsked)).toEqual(["mine", "mine", "loader", "baton", "baton"]);
    expect(sent(cluster.model.requests[2])).toMatch(/taking over.*the task.*write_file/);
    expect(lastRequest()).toMatchObject({ wire: "anthropic", results: [expect.stringContaining("by mine")] });
    expect(window.all("notice").map(({ message }) => message)).toEqual([
      expect.stringMatching(/Insufficient credits.*goes on with missing\.$/s),
      expect.stringMatching(/goes on with loader\.$/),
      expect.stringMatching(/goes on with baton with scripted-anthropic\/test\.$/),
    ]);

    // The next turn starts with the first again, which is told what happened meanwhile.
    await window.send("next");
    await window.seen("done", 2);
    expect([whoAsked(lastRequest()), sent()]).toEqual(["mine", expect.stringMatching(/CALL read_file.*next/)]);
  });

  test("holds for the built-in agent, and never reaches a provider that was not named", async () => {
    play(broke);
    const flags = ["run", "--scratch", "--fallback", "mine", "go"];
    expect(await cluster.baton(flags)).toMatchObject({ code: 0, stderr: expect.stringContaining("goes on with mine") });
    expect(cluster.model.requests.map(whoAsked)).toEqual(["baton", "mine"]);
    play(broke);
    expect((await runTurn(cluster.client, "go", using("mine"))).at(-1)).toMatchObject({ reason: "failed" });
    expect(cluster.model.requests.map(whoAsked)).toEqual(["mine"]);
  });
});

test("after a rewind or a fork the agent remembers what the log holds, and no more", async () => {
  play("First answer.", { calls: [write("x", "1")] }, "Second answer.");
  const window = await begin(cluster.client, "one", using("mine"));
  await window.seen("done");
  await window.send("two");
  await window.seen("done", 2);
  const remembered = () => lastRequest().messages.flatMap(({ role, text }) => (role === "assistant" && text) || []);

  const forked = await cluster.baton(["fork", window.id, "--turn", "1", "aside"]);
  expect([forked.code, remembered(), sent()]).toEqual([0, ["First answer."], expect.not.stringMatching(/two|Second/)]);

  await cluster.baton(["rewind", window.id, "--files", "--yes"]);
  await window.send("three");
  await window.seen("done", 3);
  expect(sent()).toContain("Second answer.");

  for (const [index, flags] of [["--conversation"], []].entries()) {
    expect(await cluster.baton(["rewind", window.id, "--turn", "1", "--yes", ...flags])).toMatchObject({ code: 0 });
    play({ calls: [write("y", "1")] });
    await window.send("instead");
    await window.seen("done", 4 + index);
    expect(sent()).toMatch(/^(?!.*(Second|three|instead.*instead)).*First answer/);
  }
  // With the files, its own memory came back too.
  expect(remembered()).toEqual(["First answer."]);
});

describe("changing node", () => {
  test("a move doesn't wait for an approval, and an agent that can't resume gets a hand-over", async () => {
    play({ calls: [write("x", "1")] }, { calls: [bash("cat x")] }, { calls: [bash("cat x")] });
    const window = await begin(cluster.client, "the task", using("forgetful", { permissions: "edit" }));
    await window.becomes("needs_input");
    const pid = agentPid();
    await window.send("/move b");
    await window.seen("approval_requested", 2);
    expect(isRunning(pid)).toBe(false);
    expect(sent()).toMatch(/taking over.*the task.*Not run: the session is moving.*You are on the node b/);
    await window.send("/approve");
    await window.seen("done");
    expect(window.all("tool_result").at(-1)).toMatchObject({ node: "b", output: "1" });
  });

  test.each([
    ["killed", "kill", "restart"],
    ["cut off", "cutOff", "heal"],
    ["frozen", "freeze", "thaw"],
  ] as const)("when its node is %s it goes on with its files and its memory", async (_, fault, repair) => {
    const marks = join(cluster.directory(), "marks");
    play(
      { calls: [write("x", "kept")] },
      "Remember me.",
      { calls: [bash(lingers(marks))] },
      { calls: [bash("cat x")] },
    );
    const window = await begin(cluster.client, "one", using("mine", {}, "b"));
    await window.seen("done");
    await window.send("two");
    const pids = [await daemonOf(window), agentPid()];
    await cluster[fault]("b");
    expect(await window.seen("done", 2)).toMatchObject({ reason: "completed", node: "a" });
    expect(window.all("tool_result").slice(1)).toMatchObject([{ status: "unknown" }, { output: "kept" }]);
    expect(lastRequest().messages.map(({ text }) => text)).toContain("Remember me.");
    expect(sent()).toMatch(/USER: two.*may have run fully or in part.*You are on the node a/);
    expect(readFileSync(marks, "utf8")).toBe("ran\n");
    await cluster[repair]("b");
    await eventually(() => !pids.some(isRunning));
    await eventually(async () =>
      (await cluster.client.api.nodes.list({})).nodes.every(({ state }) => state === "online"),
    );

    // The login stayed on each node, and the agent's files are in no tree of the workspace.
    expect([...(await cluster.client.tree(window.id, "current")).keys()]).toEqual(["x"]);
    const carried = [...(await cluster.client.tree(window.id, "agent")).keys()];
    expect(carried.join()).toMatch(/^(?!.*auth\.json).*conversations/);
    expect(JSON.stringify(window.records)).not.toMatch(new RegExp(`${canary}|${envCanary}|${modelKey}`));
  });

  test("no login of an agent is in a backup, though its conversations are", async () => {
    play({ calls: [bash("true")] });
    await runTurn(cluster.client, "Keep this.", using("mine"));
    const backup = join(cluster.directory(), "backup.gz");
    await cluster.baton(["backup", backup]);
    const content = await contentOf(createReadStream(backup));
    expect(content).toMatch(/"messages":.*Keep this/);
    expect(content.match(new RegExp(`${canary}|${envCanary}`, "g"))).toBeNull();
  });

  test("a failover during the first call of all starts the agent from the log", async () => {
    play({ calls: [bash(lingers("/dev/null"))] });
    const window = await begin(cluster.client, "the task", using("mine", {}, "b"));
    await daemonOf(window);
    await cluster.kill("b");
    expect(await window.seen("done")).toMatchObject({ reason: "completed", node: "a" });
    expect(sent()).toMatch(/taking over.*USER: the task.*may have run fully or in part/);
    expect(shape(window).filter((type) => type === "call_started")).toHaveLength(1);
  });
});

test("an outside agent forgets what is rewound, and a fork remembers only up to its turn", async () => {
  play();
  const [{ sessionId = "" } = {}] = await runTurn(cluster.client, "apples", using("mine"));
  await runTurn(cluster.client, "bananas", { resumeSessionId: sessionId });
  const fork = await cluster.client.fork({ sessionId, turn: 1 });
  await cluster.client.rewind(sessionId);
  for (const resumeSessionId of [sessionId, fork.id]) {
    await runTurn(cluster.client, "cherries", { resumeSessionId });
    expect(whoAsked(lastRequest())).toBe("mine");
    expect(new Set(sent().match(/apples|bananas|cherries/g))).toEqual(new Set(["apples", "cherries"]));
  }
});
