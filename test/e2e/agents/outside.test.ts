import { createReadStream, existsSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { testAgent } from "../../support/acp-agent.ts";
import { contentOf } from "../../support/canaries.ts";
import { button, composer, openBrowser, say, stream } from "../../support/clients/browser.ts";
import { type Cluster, startCluster } from "../../support/cluster.ts";
import { eventually } from "../../support/eventually.ts";
import { modelKey, type ScriptRequest, type Step } from "../../support/model/model.ts";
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
  type Window,
  write,
} from "../../support/sessions.ts";

const canary = "canary-in-a-login-file";
const envCanary = "canary-in-a-variable";
const latePath = join(tmpdir(), `baton-late-agent-${process.pid}`);
let cluster: Cluster;

beforeAll(async () => {
  const env = { TEST_AGENT_KEY: envCanary };
  const agents = {
    mine: testAgent("mine", { env }),
    loader: testAgent("loader", { flags: ["--load"] }),
    forgetful: testAgent("forgetful", { flags: ["--forgetful"] }),
    impatient: testAgent("impatient", { stall_seconds: 3 }),
    stranger: testAgent("stranger", { env: { TEST_AGENT_LOGIN: "/nowhere" } }),
    missing: { command: "no-such-program" },
    late: testAgent("late", { command: latePath }),
  };
  cluster = await startCluster({ nodes: {}, config: { agents, cluster: { lease_seconds: 2 } } });
  const login = join(cluster.directory(), "login.json");
  writeFileSync(login, JSON.stringify({ url: `${cluster.model.url}/v1`, key: modelKey, refreshToken: canary }));
  await Promise.all(["a", "b"].map((name) => cluster.join(name, [], { env: { TEST_AGENT_LOGIN: login } })));
});
afterAll(() => cluster.stop());

const using = (agent: string, settings = {}, preferNode = "a") => ({
  settings: { agent, ...settings },
  placement: { preferNode },
});
const lastRequest = () => cluster.model.requests.at(-1) as ScriptRequest;
const sent = (request = lastRequest()) => JSON.stringify(request.body.messages);
const whoAsked = (request: ScriptRequest) => /You are (\w+)\./.exec(sent(request))?.[1] ?? "baton";
const agentPid = () => Number(lastRequest().headers["x-agent-pid"]);
const shape = (window: Window) => window.records.map(({ type }) => type).filter((type) => type !== "checkpoint");

/** Answers the requests from now on with these steps, and then with "Done." */
function play(...steps: Step[]) {
  cluster.model.requests.length = 0;
  cluster.model.script = () => steps.shift() ?? "Done.";
}

/** A command that leaves a daemon, prints its pid, and never ends. */
const lingers = (marks: string) => `echo ran >> ${marks}; setsid sleep 600 & echo pid $! started; sleep 600`;
async function daemonOf(window: Window) {
  await window.prints("started");
  const output = window.all("tool_output").map(({ text }) => text);
  return Number(/pid (\d+)/.exec(output.join(""))?.[1]);
}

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
