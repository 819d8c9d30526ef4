import { existsSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { button, composer, openBrowser, say, stream } from "../../support/clients/browser.ts";
import { eventually } from "../../support/eventually.ts";
import { modelKey, type Step } from "../../support/model/model.ts";
import {
  bash,
  begin,
  collect,
  gate,
  isRunning,
  ofType,
  read,
  runTurn,
  untilExists,
  write,
} from "../../support/sessions.ts";

import {
  agentPid,
  cluster,
  daemonOf,
  lastRequest,
  latePath,
  lingers,
  play,
  sent,
  setUpAgents,
  using,
  whoAsked,
} from "./outside.ts";

setUpAgents();

describe("an ordinary session", () => {
  test("the agent has the trace context of the turn that it is in", async () => {
    const { id } = await cluster.client.create(using("mine", { permissions: "full" }));
    for (const digit of ["1", "2"]) {
      play({ calls: [bash("echo $TRACEPARENT")] });
      const traceparent = `00-${digit.repeat(32)}-${digit.repeat(16)}-01`;
      const turn = cluster.client.run({ text: "go", session: { resumeSessionId: id } }, { headers: { traceparent } });
      expect(ofType(await collect(turn), "tool_result")[0]?.output).toContain(traceparent);
    }
  });

  test("text, thinking, calls, diffs, plans and usage become records", async () => {
    const plan = { name: "plan", input: { steps: ["Look", "Fix"] } };
    play({ thinking: "Hm.", text: "On it.", calls: [plan, write("x", "1\n"), read("x"), bash("cat x; false")] });
    const window = await begin(cluster.client, "go", using("mine"));
    expect(await window.seen("done")).toMatchObject({ reason: "completed" });
    expect(window.all("assistant_message")[0]).toMatchObject({ thinking: "Hm.", text: "On it.", agent: "mine" });
    expect(
      window
        .all("text_delta")
        .map(({ text }) => text)
        .join(""),
    ).toBe("On it.Done.");
    expect(window.all("tasks_updated")).toMatchObject([{ tasks: [{ text: "Look" }, { text: "Fix" }] }]);
    expect(window.all("tool_use_start")).toMatchObject([
      { name: "write_file", input: { path: "x" } },
      { name: "read_file", input: { path: "x" } },
      { name: "bash", input: { command: "cat x; false" } },
    ]);
    expect(window.all("tool_result")).toMatchObject([
      { status: "success", diff: expect.stringContaining("+1") },
      { status: "success", output: "1\n" },
      { status: "error", output: "1\n" },
    ]);
    expect(window.all("call_started")).toHaveLength(2);
    expect((await window.becomes("idle")).usage).toMatchObject({ inputTokens: 200, outputTokens: 20, costUsd: 0.5 });
    expect(lastRequest().body.model).toBe("own");

    // The next prompt finds the process, and tells it nothing twice.
    const pid = agentPid();
    await window.send("more");
    await window.seen("done", 2);
    expect([agentPid(), lastRequest().prompt, sent().includes("<log>")]).toEqual([pid, "more", false]);
    expect((await window.becomes("idle")).usage?.costUsd).toBe(0.75);
  });

  test("levels, rules and approvals hold, and the reason for a denial reaches the agent", async () => {
    play({ calls: [bash("echo allowed"), write("x", "1"), bash("touch y"), bash("touch z")] });
    const window = await begin(cluster.client, "go", using("mine", { permissions: "edit", allow: ["bash(echo *)"] }));
    expect((await window.becomes("needs_input")).pending).toMatchObject([{ summary: "touch y" }]);
    await window.send("/approve");
    await window.becomes(({ pending }) => pending[0]?.summary === "touch z");
    await window.send("/deny use the other script");
    await window.seen("done");
    expect(window.all("tool_result").map(({ status }) => status)).toEqual(["success", "success", "success", "denied"]);
    expect(readdirSync(join(cluster.homeOf("a"), "workspaces", window.id)).sort()).toEqual(["x", "y"]);
    expect(sent()).toContain("use the other script");

    await window.send("/permissions read-only");
    play({ calls: [bash("echo allowed")] });
    await window.send("again");
    expect(await window.seen("tool_result", 5)).toMatchObject({ status: "denied" });
  });

  test("with no terminal a call is denied, and the exit status is 3", async () => {
    play({ calls: [bash("touch x")] }, "I could not.");
    const { code, stdout, stderr } = await cluster.baton(["run", "--agent", "mine", "--scratch", "go"]);
    expect([code, stdout]).toEqual([3, "I could not.\n"]);
    expect(stderr).toContain("bash touch x");
  });

  test("questions, attachments and the agent's own commands", async () => {
    play({ calls: [{ name: "ask", input: { message: "Which?", options: ["red", "blue"] } }] });
    const window = await begin(cluster.client, "", using("mine"));
    const bytes = Buffer.from("not much of a picture");
    const attachments = [await cluster.client.attach(window.id, { name: "a.txt", mediaType: "text/plain", bytes })];
    await cluster.client.send(window.id, "go", { attachments });
    const { pending, agentCommands } = await window.becomes("needs_input");
    expect(pending).toMatchObject([{ questions: [{ text: "Which?", options: ["red", "blue"] }] }]);
    expect(agentCommands[0]).toEqual({ name: "review", about: "Review the changes", args: "PATH" });
    await window.send("/answer 2");
    await window.seen("done");
    expect(JSON.parse(lastRequest().results[0] ?? "")).toEqual({ action: "accept", content: { choice: "blue" } });
    expect(sent()).toContain("not much of a picture");

    await expect(window.send("/reviw")).rejects.toThrow("Did you mean /review?");
    await window.send("/review src");
    await window.seen("done", 2);
    expect(lastRequest().prompt).toBe("/review src");
    await window.send("/compact");
    expect((await window.seen("notice")).message).toContain("compacted");
    await window.send("more");
    await window.seen("done", 3);
    expect(sent()).toMatch(/^(?!.*review src).*All is forgotten/);
  });

  test("a steer waits for the call, and an interrupt doesn't", async () => {
    const path = join(cluster.directory(), "go");
    const never = gate();
    play({ calls: [bash(untilExists(path))] });
    const window = await begin(cluster.client, "go", using("mine"));
    await window.prints("started");
    await window.send("/steer also this");
    // The call may end before the node has heard of the steer, which then waits for a later one.
    const later: Record<string, Step> = { go: { calls: [bash("true")] }, instead: "Done." };
    cluster.model.script = ({ prompt }) => later[prompt] ?? { text: prompt, hold: never.opened };
    await window.becomes(({ steers }) => steers.length === 1);
    writeFileSync(path, "");
    await window.seen("user_message", 2);
    await eventually(() =>
      window
        .all("text_delta")
        .map(({ text }) => text)
        .join("")
        .includes("also this"),
    );
    expect(window.all("tool_result")[0]).toMatchObject({ status: "success", output: "started\nfinished\n" });
    expect(sent()).toContain("finished");
    await window.send("instead");
    expect(await window.seen("done")).toMatchObject({ reason: "completed" });
    expect(window.all("assistant_message").at(-2)).toMatchObject({ text: "also this", finishReason: "interrupted" });
  });

  test("a stop ends all that the agent started, and the next prompt resumes it", async () => {
    play("First.", { calls: [bash(lingers("/dev/null"))] });
    const window = await begin(cluster.client, "one", using("loader"));
    await window.seen("done");
    await window.send("two");
    const pids = [await daemonOf(window), agentPid()];
    await window.send("/stop");
    expect(await window.seen("done", 2)).toMatchObject({ reason: "stopped" });
    expect(pids.filter(isRunning)).toEqual([]);
    expect(window.all("tool_result")).toMatchObject([{ status: "cancelled" }]);
    await window.send("three");
    await window.seen("done", 3);
    expect(lastRequest().messages.map(({ text }) => text)).toContain("First.");
    expect(JSON.stringify(window.records)).not.toContain("Replayed");
  });

  test("the round limit ends a turn", async () => {
    cluster.model.script = () => ({ calls: [bash("true")] });
    const events = await runTurn(cluster.client, "go", using("mine", { maxRounds: 2 }));
    expect([events.at(-1), ofType(events, "call_started").length]).toMatchObject([{ reason: "max_rounds" }, 2]);
  });

  test("with a model it goes through the relay, by a token that is good for this session alone", async () => {
    const path = join(cluster.directory(), "relay");
    play({ calls: [bash(`echo $OPENAI_BASE_URL $OPENAI_API_KEY | tee ${path}`)] });
    const window = await begin(cluster.client, "go", using("stranger", { model: "scripted/test" }));
    expect(await window.seen("done")).toMatchObject({ reason: "completed" });
    expect(lastRequest()).toMatchObject({ body: { model: "test" }, headers: { authorization: `Bearer ${modelKey}` } });
    expect(window.all("assistant_message").at(-1)?.model).toBe("scripted/test");
    expect(window.all("tool_result")[0]?.output).toMatch(/^http:\/\/127\.0\.0\.1:\d+ \[hidden\]/);

    const [url, token] = readFileSync(path, "utf8").trim().split(" ");
    const post = (to: string, key = token) =>
      fetch(url + to, { method: "POST", headers: { authorization: `Bearer ${key}` } }).then(({ status }) => status);
    expect([await post("/chat/completions", "wrong"), await post("/files")]).toEqual([401, 404]);
    await cluster.client.api.sessions.delete({ sessionId: window.id });
    await eventually(() => post("/files").then(() => false, Boolean));
    await eventually(() => !existsSync(join(cluster.homeOf("a"), "agent-state", window.id)));
  });
});

describe("an agent that misbehaves", () => {
  test.each([
    ["crash", "mine", /exited with status 7\..*stderr:\nOut of cheese, with the key \[hidden\]$/s],
    ["hang", "impatient", /said nothing for 3 s\..*Waiting for a lock$/s],
    ["rubbish", "mine", /does not speak ACP on its stdout\.\nIts stdout held: Not JSON at all/],
    ["endless", "mine", /wrote a message of more than 32 MiB/],
    ["flood", "mine", /flooded its output/],
  ])("by a %s fails its turn, and the session goes on", async (how, agent, message) => {
    play({ calls: [{ name: "misbehave", input: { how } }] });
    const window = await begin(cluster.client, "go", using(agent));
    expect(await window.seen("error")).toMatchObject({ code: "agent_failed", message: expect.stringMatching(message) });
    expect(isRunning(agentPid())).toBe(false);
    await window.send("again");
    expect(await window.seen("done", 2)).toMatchObject({ reason: "completed" });
  });

  test("by not being logged in says so", async () => {
    const { code, stderr } = await cluster.baton(["run", "--agent", "stranger", "--scratch", "go"]);
    expect([code, stderr]).toEqual([1, expect.stringContaining("The agent stranger is not logged in")]);
  });

  test("by not being installed is waited for", async () => {
    const window = await begin(cluster.client, "go", using("missing"));
    expect((await window.becomes("waiting")).waitingReason).toBe("2 nodes: 2 lack the agent missing");
    await expect(window.send("/agent other")).rejects.toThrow("No node can run other");
    play();
    await window.send("/agent baton");
    expect(await window.seen("done")).toMatchObject({ reason: "completed" });
    expect(cluster.model.requests.map(whoAsked)).toEqual(["baton"]);
  });
});

test("a session that waits for an agent starts once it is installed", async () => {
  play();
  const window = await begin(cluster.client, "go", using("late"));
  await window.becomes("waiting");
  symlinkSync(process.execPath, latePath);
  onTestFinished(() => rmSync(latePath));
  expect(await window.seen("done")).toMatchObject({ reason: "completed" });
});

test("the web app offers the agents, and shows their calls and commands", async () => {
  const browser = await openBrowser(cluster.client);
  onTestFinished(() => browser.close());
  play({ calls: [write("notes.txt", "a line\n")] });
  const page = await browser.open("/");
  await page.getByLabel("Agent", { exact: true }).selectOption("mine");
  await say(page, "go");
  await button(page, /^Allow once/).click();
  await stream(page).getByText("Done.").waitFor();
  await stream(page).getByText("notes.txt").first().waitFor();
  expect(whoAsked(lastRequest())).toBe("mine");
  await composer(page).fill("/rev");
  await page.getByRole("listbox").getByText("Review the changes").waitFor();
  expect(browser.problems).toEqual([]);
});

test("sandboxed confines the whole process, which reaches only its model", async () => {
  const outside = join(cluster.directory(), "outside");
  const probe = `touch inside; touch ${outside}; ls ${cluster.homeOf("a")}; exec 3<>/dev/tcp/127.0.0.1/${new URL(cluster.model.url).port}`;
  play({ calls: [bash(probe)] });
  const window = await begin(cluster.client, "go", using("mine", { permissions: "sandboxed", model: "scripted/test" }));
  expect(await window.seen("done")).toMatchObject({ reason: "completed" });
  expect(window.all("approval_requested")).toEqual([]);
  expect(window.all("tool_result")[0]?.output).toMatch(/^(?!.*config\.yaml).*Connection refused/s);
  expect([existsSync(join(cluster.homeOf("a"), "workspaces", window.id, "inside")), existsSync(outside)]).toEqual([
    true,
    false,
  ]);
});
