import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { type Cluster, startCluster } from "../../support/cluster.ts";
import { modelKey, steps } from "../../support/model/model.ts";
import { bash, begin, collect, gate, ofType, read, runTurn, Window, write } from "../../support/sessions.ts";

let cluster: Cluster;
beforeAll(async () => {
  cluster = await startCluster({ nodes: { a: ["--label", "gpu=1"], b: ["--kind", "local", "--slots", "1"] } });
});
afterAll(() => cluster.stop());

const fixed = (node: string, dir: string) => ({ workspace: { kind: "fixed" as const, node, dir } });

test.each(["scripted/test", "scripted-responses/test", "scripted-anthropic/test"])(
  "a turn reads, writes and runs commands, with %s",
  async (model) => {
    const dir = cluster.directory();
    writeFileSync(join(dir, "in.txt"), "three");
    cluster.model.script = steps(
      {
        thinking: "Look first.",
        text: "Reading.",
        calls: [read("in.txt"), { name: "list_directory", input: { path: "." } }],
      },
      { calls: [write("out.txt", "four"), bash("cat in.txt out.txt")] },
      ({ results }) => `It says ${results[1]}`,
    );
    const events = await runTurn(cluster.client, "go", { ...fixed("a", dir), settings: { model } });

    expect(readFileSync(join(dir, "out.txt"), "utf8")).toBe("four");
    expect(ofType(events, "tool_result").map(({ status }) => status)).toEqual(Array(4).fill("success"));
    expect(
      ofType(events, "thinking")
        .map(({ text }) => text)
        .join(""),
    ).toBe("Look first.");
    expect(
      ofType(events, "text_delta")
        .map(({ text }) => text)
        .join(""),
    ).toMatch(/^Reading.It says threefour/);
    expect(events.at(-1)).toMatchObject({ type: "done", reason: "completed", node: "a" });

    const sessionId = events[0]?.sessionId as string;
    const replayed = await collect(cluster.client.watch(sessionId, { untilIdle: true }));
    expect(replayed.filter(({ seq }) => seq > 0)).toEqual(events.filter(({ seq }) => seq > 0));
    expect(await cluster.client.api.sessions.get({ sessionId })).toMatchObject({
      origin: "server",
      state: "idle",
      title: "go",
    });
  },
);

test("the relay adds the key, which never reaches a node or its commands", async () => {
  cluster.model.script = steps(
    { calls: [bash(`env; grep -r ${modelKey.slice(0, 12)} ${cluster.homeOf("a")} -l; true`)] },
    "ok",
  );
  const [result] = ofType(await runTurn(cluster.client, "go", { placement: { node: "a" } }), "tool_result");
  expect(cluster.model.requests.at(-1)?.headers.authorization).toBe(`Bearer ${modelKey}`);
  expect(result?.output).toContain("PATH=");
  expect(result?.output).not.toMatch(/scripted-model|BATON_(?!PROCESS_MARKS)|\.yaml|\.json/);
});

test("a watcher that joins mid-reply gets the text so far, and then the rest once", async () => {
  const held = gate();
  cluster.model.script = () => ({ text: "The first half of it.", hold: held.opened });
  const first = await begin(cluster.client, "go");
  await first.seen("text_delta");
  first.close();
  const second = new Window(cluster.client, first.id);
  await second.seen("text_delta");
  held.open();
  await second.seen("done");
  second.close();
  expect(
    second
      .all("text_delta")
      .map(({ text }) => text)
      .join(""),
  ).toBe("The first half of it.");
});

test("a watch starts from any seq", async () => {
  cluster.model.script = steps({ calls: [write("a", "1")] }, { calls: [write("b", "2")] }, "ok");
  const records = (await runTurn(cluster.client, "go")).filter(({ seq }) => seq > 0);
  for (let after = 0; after <= records.length; after++) {
    const events = await collect(cluster.client.watch(records[0]?.sessionId as string, { after, untilIdle: true }));
    expect(events.filter(({ seq }) => seq > 0)).toEqual(records.slice(after));
  }
});

test("a failed request is retried visibly, and the earlier round's tools don't run again", async () => {
  let attempts = 0;
  cluster.model.script = steps(
    { calls: [bash("echo x >> ran")] },
    () => {
      attempts++;
      if (attempts === 1) return { status: 429, headers: { "retry-after-ms": "1" } };
      return attempts === 2 ? { text: "Half a", drop: true } : { calls: [bash("cat ran")] };
    },
    "ok",
  );
  const events = await runTurn(cluster.client, "go");
  expect(ofType(events, "retry")).toHaveLength(2);
  expect(ofType(events, "tool_result")[1]?.output.trim()).toBe("x");
  expect(ofType(events, "assistant_message").map(({ text }) => text)).toEqual(["", "", "ok"]);
});

test("a refused key fails the turn at once and names the setting; the session goes on", async () => {
  cluster.model.script = () => ({ status: 401 });
  const window = await begin(cluster.client, "go");
  expect(await window.seen("done")).toMatchObject({ reason: "failed" });
  expect(window.all("error")[0]?.message).toContain('provider "scripted"');
  cluster.model.script = () => "fine";
  await window.send("again");
  expect(await window.seen("done", 2)).toMatchObject({ reason: "completed" });
});

test("a turn ends after 25 rounds", async () => {
  cluster.model.script = ({ round }) => ({ calls: [write("n", `${round}`)] });
  const events = await runTurn(cluster.client, "go");
  expect(ofType(events, "assistant_message")).toHaveLength(25);
  expect(events.at(-1)).toMatchObject({ reason: "max_rounds" });
});

test.each([
  ["three identical failing calls", () => "missing", 3],
  ["five rounds in which every call failed", (round: number) => `missing-${round}`, 5],
])("the breaker ends a turn after %s", async (_, path, rounds) => {
  cluster.model.script = ({ round }) => ({ calls: [read(path(round))] });
  const events = await runTurn(cluster.client, "go");
  expect(ofType(events, "assistant_message")).toHaveLength(rounds);
  expect(events.at(-1)).toMatchObject({ reason: "circuit_breaker" });
});

test("the breaker counts only failures in a row", async () => {
  cluster.model.script = ({ round }) =>
    round === 12 ? "ok" : { calls: [round % 3 === 2 ? write("x", "1") : read("missing")] };
  expect((await runTurn(cluster.client, "go")).at(-1)).toMatchObject({ reason: "completed" });
});

test("a call whose arguments were cut off is not run, and the model is told", async () => {
  const dir = cluster.directory();
  const calls = [{ name: "bash", input: '{"command":"touch ran"' }];
  cluster.model.script = steps({ calls, cutOff: true }, "ok");
  const events = await runTurn(cluster.client, "go", fixed("a", dir));
  expect([ofType(events, "call_started"), readdirSync(dir)]).toEqual([[], []]);
  expect(cluster.model.requests.at(-1)?.results).toEqual([expect.stringContaining("cut off")]);
});

test("/model changes the model of the next turn, /continue starts one, and /title renames", async () => {
  cluster.model.script = ({ wire }) => ({ thinking: "Signed.", text: wire });
  const window = await begin(cluster.client, "go", { settings: { model: "scripted-anthropic/test" } });
  await window.seen("done");
  await expect(window.send("/model absent/test")).rejects.toThrow("No node can reach");
  for (const text of ["/model scripted/test", "/title New Name", "/continue"]) await window.send(text);
  await window.seen("done", 2);
  expect(window.all("assistant_message").map(({ text }) => text)).toEqual(["anthropic", "openai"]);
  expect(JSON.stringify(cluster.model.requests.at(-1)?.body)).not.toContain("Signed.");
  expect((await window.session()).title).toBe("New Name");
});

test("--effort and /effort reach the model, and reasoning goes with a session to another node", async () => {
  cluster.model.script = ({ body }) => ({ thinking: "Hm.", text: `${(body.reasoning as { effort?: string }).effort}` });
  const flags = ["--scratch", "--prefer-node", "a", "--model", "scripted-responses/test", "--effort", "high"];
  const id = (await cluster.baton(["run", "--detach", ...flags, "go"])).stdout.trim();
  const window = new Window(cluster.client, id);
  await window.seen("done");
  await expect(window.send("/effort great")).rejects.toThrow("minimal, low");
  expect((await window.send("/effort LOW")).message).toBe("Effort: low");
  for (const text of ["/move b", "again"]) await window.send(text);
  await window.seen("done", 2);
  expect(cluster.model.requests.at(-1)?.messages).toContainEqual(expect.objectContaining({ thinking: "Hm." }));
  for (const text of ["/effort default", "again"]) await window.send(text);
  await window.seen("done", 3);
  const replies = window.all("assistant_message").map(({ node, text }) => `${node} ${text}`);
  expect(replies.slice(0, 2)).toEqual(["a high", "b low"]);
  expect(replies[2]).toContain("undefined");
});

test("malformed input and unknown tools go back to the model as errors", async () => {
  const calls = [
    { name: "read_file", input: { file: 1 } },
    { name: "nope", input: {} },
    { name: "update_tasks", input: { tasks: 3 } },
  ];
  cluster.model.script = steps({ calls }, "ok");
  const events = await runTurn(cluster.client, "go");
  expect(ofType(events, "tool_result").map(({ status }) => status)).toEqual(["error", "error", "error"]);
  expect(events.at(-1)).toMatchObject({ reason: "completed" });
});

test("a 2 MB prompt and tool input, and a NUL in output, are stored whole", async () => {
  const big = "é".repeat(1_100_000);
  cluster.model.script = steps({ calls: [write("big", big), bash("wc -c < big; printf 'a\\0b'")] }, "ok");
  const events = await runTurn(cluster.client, big);
  const { records } = await cluster.client.archive(events[0]?.sessionId as string);
  expect(ofType(records, "user_message")[0]?.text === big).toBe(true);
  expect(ofType(records, "tool_use_start")[0]?.input?.content === big).toBe(true);
  expect(ofType(records, "tool_result")[1]?.output).toContain("2200000\na\0b");
  expect(records.at(-1)).toMatchObject({ reason: "completed" });
});

test("a repeated key joins the first run", async () => {
  cluster.model.script = () => "once";
  const before = cluster.model.requests.length;
  const run = () => collect(cluster.client.run({ text: "go", key: "job-1" }));
  const runs = [...(await Promise.all([run(), run()])), await run()];
  expect(cluster.model.requests.length - before).toBe(1);
  expect(new Set(runs.map((events) => JSON.stringify(events.filter(({ seq }) => seq > 0)))).size).toBe(1);
});

test("a session that can't be placed says why, and a stop ends its wait", async () => {
  const window = await begin(cluster.client, "go", { placement: { labels: { gpu: "2" } } });
  expect((await window.becomes("waiting")).waitingReason).toBe("2 nodes: 2 lack label gpu=2");
  await window.send("/stop");
  await window.becomes("idle");
  expect(window.records.map(({ type }) => type)).toEqual(["user_message", "done"]);
});

test("sessions wait for a slot in the order they came", async () => {
  const held = gate();
  const order: string[] = [];
  cluster.model.script = ({ prompt }) => {
    order.push(prompt);
    return { text: "ok", hold: held.opened };
  };
  const windows = [];
  for (const prompt of ["1", "2", "3", "4"])
    windows.push(await begin(cluster.client, prompt, { placement: { node: "b" } }));
  expect(await windows[3]?.session()).toMatchObject({
    state: "waiting",
    origin: "local",
    waitingReason: expect.stringContaining("b is full"),
  });
  held.open();
  for (const window of windows) await window.seen("done");
  expect(order).toEqual(["1", "2", "3", "4"]);
});

test("many sessions run at once on one node", async () => {
  cluster.model.script = steps(
    ({ prompt }) => ({ calls: [write("mine", prompt), read("mine")] }),
    ({ results }) => results[1] as string,
  );
  const prompts = Array.from({ length: 40 }, (_, index) => `session-${index}.`);
  const runs = await Promise.all(
    prompts.map((prompt) => runTurn(cluster.client, prompt, { placement: { node: "a" } })),
  );
  for (const [index, events] of runs.entries())
    expect(ofType(events, "assistant_message")[1]?.text).toContain(prompts[index]);
});

test("a missing directory, node or provider is named", async () => {
  const missing = join(cluster.root, "nowhere");
  expect(ofType(await runTurn(cluster.client, "go", fixed("a", missing)), "error")[0]?.message).toContain(missing);
  await expect(runTurn(cluster.client, "go", { placement: { node: "aa" } })).rejects.toThrow("Did you mean a?");
  const events = await runTurn(cluster.client, "go", { settings: { model: "anthropic/x" } });
  expect(ofType(events, "error")[0]?.message).toContain("ANTHROPIC_API_KEY");
});
