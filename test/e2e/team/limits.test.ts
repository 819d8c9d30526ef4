import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { connect } from "@baton/client";
import { routes } from "@baton/protocol";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { probeSandbox } from "../../../packages/tools/src/isolation/bubblewrap.ts";
import { testAgent } from "../../support/acp-agent.ts";
import { accessibilityFaults, openBrowser } from "../../support/clients/browser.ts";
import { type Cluster, startCluster } from "../../support/cluster.ts";
import { eventually } from "../../support/eventually.ts";
import { linkAs } from "../../support/link.ts";
import { type Step, startModel } from "../../support/model/model.ts";
import { bash, begin, gate, ofType, runTurn } from "../../support/sessions.ts";

/** A reply with this usage costs a dollar, and any other a thousandth of one. */
const dollar = { inputTokens: 100_000, outputTokens: 0 };
const prices = { test: { input: 10, output: 0 } };
let cluster: Cluster;
let model: Awaited<ReturnType<typeof startModel>>;

beforeAll(async () => {
  model = await startModel();
  const priced = { ...model.config.providers.scripted, prices };
  // Only the coordinator has the key of `relayed`. The node calls `direct` itself.
  const providers = { direct: priced, relayed: { ...priced, api_key: undefined, api_key_env: "RELAYED_KEY" } };
  const config = {
    providers,
    model: "relayed/test",
    agents: { mine: testAgent("mine") },
    budgets: { user_daily_usd: 2 },
  };
  cluster = await startCluster({ nodes: {}, config, env: { RELAYED_KEY: priced.api_key } });
  await cluster.join("a", ["--slots", "1", "--deny", "bash(deploy*)"], { env: { RELAYED_KEY: "" } });
});
afterAll(async () => {
  await cluster.stop();
  await model.close();
});

async function member(name: string) {
  const { stdout } = await cluster.baton(["user", "add", name, "--quiet"]);
  const client = connect({ token: stdout.trim() });
  onTestFinished(() => client.close());
  return client;
}

function play(...steps: Step[]) {
  model.script = () => steps.shift() ?? "Done.";
}

const agents = [{ agent: "baton" }, { agent: "mine", model: "relayed/test" }];

describe.runIf(await probeSandbox())("on a shared server", () => {
  test.each(agents)("a member's $agent sees only its own files", async (settings) => {
    play({ calls: [bash("echo s3cret > mine; pwd")] });
    const path = ofType(await runTurn(cluster.client, "go"), "tool_result")[0]?.output.trim();
    play({ calls: [bash(`cat ${path}/mine ${cluster.homeOf("a")}/config.yaml; echo ran`)] });
    const events = await runTurn(await member(`${settings.agent}-guest`), "go", { settings });
    expect(ofType(events, "tool_result")[0]?.output).toMatch(/^(cat: .*No such file.*\n){2}ran/);
  });

  test.each(agents)("a host that $agent's command dials asks, and stays allowed for the session", async (settings) => {
    const server = createServer((_, response) => response.end("served")).listen(0, "127.0.0.1");
    onTestFinished(() => void server.close());
    await once(server, "listening");
    const host = `localhost:${(server.address() as AddressInfo).port}`;
    play({ calls: [bash(`curl -sS ${host}`)] }, { calls: [bash(`curl -sS ${host}/again`)] });
    const window = await begin(cluster.client, "go", { settings: { ...settings, permissions: "sandboxed" } });
    const { pending } = await window.becomes("needs_input");
    expect(pending).toMatchObject([{ summary: `Connect to ${host}`, rules: [`net(${host})`] }]);
    await window.send("/approve session");
    await window.seen("done");
    expect(window.all("tool_result").map(({ output }) => output.trim())).toEqual(["served", "served"]);
  });

  test("a late answer about one host doesn't settle the command's question about the next", async () => {
    const { port } = new URL(model.url);
    play({ calls: [bash(`curl -s localhost:${port}; curl -s 127.0.0.1:${port}`)] });
    const window = await begin(cluster.client, "go", { settings: { permissions: "sandboxed" } });
    const answer = async (count: number, decision: "once" | "deny") => {
      const { callId } = await window.seen("approval_requested", count);
      return cluster.client.act(window.id, { $case: "answer", value: { callId, decision } });
    };
    await answer(1, "once");
    await window.seen("approval_requested", 2);
    await expect(answer(1, "once")).rejects.toThrow("no longer waits");
    await answer(2, "deny");
    expect((await window.seen("tool_result")).output).toContain(`127.0.0.1:${port}: It was not approved`);
  });

  test("users take turns at a slot, whatever their sessions need", async () => {
    const [busy, other] = await Promise.all([member("busy"), member("other")]);
    const { opened, open } = gate();
    const order: string[] = [];
    model.script = ({ prompt }) => {
      order.push(prompt);
      return { text: "Done.", hold: opened };
    };
    const first = await begin(busy, "busy", { busyMode: "queue" });
    await first.send("busy");
    for (let count = 0; count < 3; count++) await begin(busy, "busy");
    await begin(other, "other", { settings: { permissions: "ask" } });
    open();
    await eventually(() => order.length === 6);
    expect(order.indexOf("other")).toBe(1);
  });

  test.each([
    ["relay", { model: "relayed/test" }],
    ["direct", { model: "direct/test" }],
    ["outside", { model: "relayed/test", agent: "mine" }],
  ])("a session past its user's budget waits, and says why: %s", async (name, settings) => {
    let replies = 0;
    model.script = () => ({ calls: [bash(`echo ${++replies}`)], usage: dollar });
    const client = await member(name);
    const window = await begin(client, "spend", { settings });
    const { waitingReason } = await window.becomes((session) => session.waitingReason.includes("budget"));
    expect([replies, waitingReason]).toEqual([2, expect.stringContaining(`${name}'s daily budget of $2.00`)]);
    expect((await (await begin(client, "more")).becomes("waiting")).waitingReason).toBe(waitingReason);
    expect((await client.api.sessions.usage({})).budgets?.spentByUser).toEqual({ [name]: 2 });
    await window.send("/stop");
    expect(await window.seen("done")).toMatchObject({ reason: "stopped" });
  });

  test("a subagent spends its user's budget, which outlasts the coordinator", async () => {
    let replies = 0;
    model.script = ({ prompt }) =>
      prompt === "child"
        ? { calls: [bash(`echo ${++replies}`)], usage: dollar }
        : { calls: [{ name: "spawn_subagent", input: { prompt: "child" } }] };
    const window = await begin(await member("parent"), "delegate");
    await window.becomes((session) => session.waitingReason.includes("budget"));
    await cluster.restart("coordinator");
    const { stdout, stderr } = await cluster.baton(["usage", "--by", "user"]);
    expect(stdout).toMatch(/^parent +200,100 .* \$2\.00$/m);
    expect(stderr).toContain("parent has spent $2.00 of a daily budget of $2.00");
    expect([replies, (await eventually(() => window.session())).state]).toEqual([2, "waiting"]);

    const browser = await openBrowser(cluster.client);
    onTestFinished(() => browser.close());
    const page = await browser.open("/usage");
    await page.getByLabel("Sum by").selectOption("user");
    await page
      .getByRole("table", { name: "Usage by user" })
      .getByRole("row", { name: /parent.*200,100/ })
      .waitFor();
    await page
      .getByRole("table", { name: "Daily budgets" })
      .getByRole("row", { name: /parent.*sessions wait/ })
      .waitFor();
    expect(await accessibilityFaults(page)).toEqual([]);
  });
});

test("a model that no budget could count is not called, directly or through the relay", async () => {
  const asked = model.requests.length;
  const events = await runTurn(cluster.client, "go", { settings: { model: "direct/other" } });
  expect(ofType(events, "error")[0]?.message).toContain("direct/other has no known price");
  const node = linkAs(cluster, "a");
  onTestFinished(() => node.close());
  const request = node.http.post(`${routes.relay("relayed")}/chat/completions`, Buffer.from('{"model":"other"}'));
  await expect(request).rejects.toThrow("relayed/other has no known price");
  expect(model.requests).toHaveLength(asked);
});

test("the deny rules of a session and of a node hold at full", async () => {
  play({ calls: [bash("true && deploy-now"), bash("git push"), bash("echo fine")] });
  const args = ["run", "--scratch", "--permissions", "full", "--deny", "bash(git push*)", "go"];
  expect((await cluster.baton(args)).code).toBe(0);
  const denied = (rule: string) => expect.stringContaining(`deny rule ${rule}`);
  expect(model.requests.at(-1)?.results).toEqual([denied("bash(deploy*)"), denied("bash(git push*)"), "fine\n"]);
});

test.runIf(await probeSandbox())("a failover drops a question about a host, and the guest stays confined", async () => {
  const host = new URL(model.url).host;
  play({ calls: [bash(`curl -sS ${host}`)] }, { calls: [bash(`ls ${cluster.homeOf("b")}/config.yaml /var/log`)] });
  const window = await begin(await member("moved"), "go", { settings: { permissions: "sandboxed" } });
  await window.becomes("needs_input");
  await cluster.join("b");
  await cluster.kill("a");
  await window.seen("done");
  expect(window.all("tool_result")).toMatchObject([
    { status: "unknown" },
    { node: "b", output: expect.stringContaining("'/var/log': No such file") },
  ]);
  expect((await window.session()).pending).toEqual([]);
});
