import { readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { Terminal } from "../../support/clients/terminal.ts";
import { type Cluster, secretKey, startCluster } from "../../support/cluster.ts";
import { eventually } from "../../support/eventually.ts";
import { signalIfAlive } from "../../support/processes.ts";
import { gate, isRunning } from "../../support/sessions.ts";

let cluster: Cluster;
beforeAll(async () => {
  cluster = await startCluster({ nodes: { a: [], b: [] } });
});
afterAll(() => cluster.stop());

async function chat(args: string[], env?: NodeJS.ProcessEnv) {
  const terminal = await Terminal.open(args, { home: cluster.homeOf("coordinator"), env });
  onTestFinished(() => terminal.close());
  return terminal;
}

test("a failover is one line, and the reply is shown once", async () => {
  cluster.model.script = () => ({ text: "The answer", hold: gate().opened });
  const terminal = await chat(["--prefer-node", "a"]);
  await terminal.shows("☁ a");
  await terminal.enter("go");
  await terminal.shows("The answer");
  cluster.model.script = () => "The answer, whole.";
  await cluster.kill("a");
  await terminal.shows(/› go\n\n· Continued on b: a was lost\.\n\n {2}The answer, whole\.[\s\S]*☁ b/);
});

test("a session that can't be placed says why", async () => {
  const terminal = await chat(["--label", "gpu=1"]);
  await terminal.shows("Type a message");
  await terminal.enter("go");
  await terminal.shows(/Waiting: .*gpu/);
  await terminal.press("Escape");
  await terminal.hides("Waiting");
});

test("it reconnects by itself, and delivers what was typed meanwhile", async () => {
  cluster.model.script = ({ prompt }) => `Got ${prompt}.`;
  const terminal = await chat([]);
  await terminal.shows("Type a message");
  await terminal.enter("one");
  await terminal.shows("110 tokens");
  await terminal.hides("Working");
  await cluster.kill("coordinator");
  await terminal.shows("Reconnecting");
  await terminal.enter("two");
  await cluster.restart("coordinator");
  expect(await terminal.shows("Got two.")).not.toContain("Reconnecting");
  expect((await terminal.all()).match(/Got \w+/g)).toEqual(["Got one", "Got two"]);
});

test("with nothing running it offers to start Baton, and says how to stop it", async () => {
  await cluster.terminate("coordinator");
  await (await chat([])).shows(/^(?![\s\S]*Start it here)[\s\S]*baton up[\s\S]*exit 1/);
  const declined = await chat([], { BATON_DATABASE_URL: cluster.databaseUrl });
  await declined.shows("Start it here");
  await declined.enter("n");
  await declined.shows(/baton up[\s\S]*exit 1/);

  const terminal = await chat([], { BATON_DATABASE_URL: cluster.databaseUrl, BATON_SECRET_KEY: secretKey });
  await terminal.shows("Start it here");
  await terminal.press("Enter");
  const pid = Number(/kill (\d+)/.exec(await terminal.shows(/kill \d+\n/))?.[1]);
  onTestFinished(async () => {
    signalIfAlive(pid, "SIGTERM");
    await eventually(() => !isRunning(pid));
  });
  await terminal.shows("Type a message");
  // It was last started with --no-node.
  expect((await cluster.client.api.nodes.list({})).nodes.map(({ name }) => name)).toEqual(["a", "b"]);
  expect(readFileSync(join(cluster.homeOf("coordinator"), "run/up.log"), "utf8")).toMatch(/web UI: +baton open/);
  await terminal.enter("three");
  await terminal.shows("Got three.");
  await terminal.enter("/exit");
  await terminal.shows("exit 0");
  expect(isRunning(pid)).toBe(true);
});
