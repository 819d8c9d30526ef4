import { cpSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { connect, readLogin } from "@baton/client";
import { openStore } from "@baton/coordinator";
import { version } from "@baton/protocol";
import { expect, onTestFinished, test } from "vitest";
import { projectRoot } from "../../support/baton.ts";
import { eventually } from "../../support/eventually.ts";
import { migrationsDir, useMachines } from "../../support/machines.ts";
import { natsServerPath } from "../../support/servers/nats.ts";
import { freePort } from "../../support/servers/ports.ts";
import { startProxy } from "../../support/servers/proxy.ts";
import { startLocalServer } from "../../support/servers/server.ts";
import { bash, begin, gate } from "../../support/sessions.ts";

const machines = useMachines();
const addresses = (count: number) =>
  Promise.all(Array.from({ length: count }, async () => `127.0.0.1:${await freePort()}`));

async function startNatsCluster(database: string) {
  const [listens, routes] = [await addresses(3), await addresses(3)];
  const start = async (listen: string, index: number) => {
    const dataDir = join(machines.root, `nats-${listen}`);
    const config = await machines.output("admin", [
      ...["nats-config", "--database-url", database, "--listen", listen, "--data-dir", dataDir],
      ...[`--cluster=${routes[index]}`, ...routes.map((route) => `--route=${route}`)],
    ]);
    const args = ["-c", machines.file(`nats-${listen}.conf`, config)];
    const options = { name: `nats-${index}`, command: natsServerPath(), args, ready: "Route connection created" };
    return { ...machines.own(await startLocalServer({ ...options, terminateSignal: "SIGINT" })), dataDir };
  };
  return { servers: await Promise.all(listens.map(start)), url: listens.map((listen) => `nats://${listen}`).join() };
}

/** A copy of this build that calls itself another version. */
function buildOfVersion(newVersion: string) {
  const copy = join(machines.root, "build");
  for (const path of ["bin", "dist", "package.json"])
    cpSync(join(projectRoot, path), join(copy, path), { recursive: true });
  symlinkSync(join(projectRoot, "node_modules"), join(copy, "node_modules"));
  for (const name of readdirSync(join(copy, "dist")).filter((name) => name.endsWith(".js"))) {
    const path = join(copy, "dist", name);
    writeFileSync(path, readFileSync(path, "utf8").replaceAll(`"${version}"`, `"${newVersion}"`));
  }
  return join(copy, "bin/baton.js");
}

test("concurrent starts migrate once, and a database from a newer version is refused", async () => {
  const options = { url: await machines.database(), migrationsDir };
  const stores = await Promise.all([1, 2, 3, 4].map(() => openStore(options)));
  expect(new Set(stores.map(({ identity }) => identity.id)).size).toBe(1);
  await stores[0]?.sql.unsafe("insert into baton.migrations values (1000, '99.0.0')");
  await Promise.all(stores.map((store) => store.close()));
  await expect(openStore(options)).rejects.toThrow(`upgraded by Baton 99.0.0, and this is ${version}`);
});

test("a node follows to a coordinator that starts just before its own stops", async () => {
  const database = await machines.database();
  const stores = ["--database-url", database, "--nats-url", (await startNatsCluster(database)).url];
  // With this lease, no ordinary heartbeat falls between the start and the stop.
  const config = { cluster: { lease_seconds: 120 } };
  const startHub = (name: string) => machines.start(name, ["up", "--no-node", "--port", "0", ...stores], { config });
  const old = await startHub("old");
  const { token } = await machines.client("old").api.access.createToken({ name: "pool", role: "join" });
  await machines.start("follower", ["join", token, "--name", "follower"]);
  const known = () => readFileSync(join(machines.homeOf("follower"), "node.json"), "utf8");

  const [url = ""] = await (await startHub("new")).running.waitFor(/http:\S+/);
  await eventually(() => known().includes(url), 10_000);
  await old.terminate();
  expect(await machines.output("new", ["run", "--scratch", "--permissions", "full", "echo followed"])).toContain(
    "followed",
  );
});

test("restarting NATS servers, then coordinators and nodes onto a new build, loses no event and ends no turn", async () => {
  const database = await machines.database();
  const nats = await startNatsCluster(database);
  const urls = (await addresses(2)).map((address) => `http://${address}`);
  const stores = ["--database-url", database, "--nats-url", nats.url];
  const config = { cluster: { lease_seconds: 20 } };
  const coordinators = await Promise.all(
    urls.map((url, n) =>
      machines.start(`hub-${n}`, ["up", "--no-node", "--port", new URL(url).port, ...stores], { config }),
    ),
  );
  const client = connect({ token: readLogin(machines.homeOf("hub-0")), url: machines.own(await startProxy(urls)).url });
  onTestFinished(() => client.close());
  const { token } = await client.api.access.createToken({ name: "pool", role: "join" });
  const program = buildOfVersion("99.0.0");
  const nodes = await Promise.all(["a", "b"].map((name) => machines.start(name, ["join", token, "--name", name])));

  let finished = false;
  let held: { hold: Promise<void> } | undefined;
  machines.model.script = ({ round }) =>
    finished ? "Done." : { text: `Round ${round}`, chunkMs: 30, calls: [bash(`echo ${round}`)], ...held };
  const windows = await Promise.all([1, 2].map(() => begin(client, "Work.", { settings: { maxRounds: 10_000 } })));
  const goesOn = () =>
    Promise.all(windows.map((window) => window.seen("tool_result", window.all("tool_result").length + 2)));

  await goesOn();
  for (const server of nats.servers) {
    await server.terminate();
    rmSync(server.dataDir, { recursive: true });
    await server.restart();
    await goesOn();
  }
  for (const coordinator of coordinators) {
    // Replies are under way when the signal comes, and must not be cut.
    const reply = gate();
    const asked = machines.model.requests.length;
    held = { hold: reply.opened };
    const requests = await eventually(
      () => machines.model.requests.length === asked + 2 && machines.model.requests.slice(asked),
    );
    const ended = coordinator.terminate();
    await coordinator.running.waitFor("The coordinator is stopping");
    held = undefined;
    reply.open();
    await ended;
    expect((await coordinator.running.result).code).toBe(0);
    expect(requests.filter(({ signal }) => signal.aborted)).toEqual([]);
    await goesOn();
    coordinator.options.program = program;
    await coordinator.restart();
    await eventually(() => machines.model.requests.length > asked + 4);
  }
  for (const window of windows) expect(window.all("node_changed")).toMatchObject([{ reason: "placed" }]);
  for (const node of nodes) {
    await node.terminate();
    node.options.program = program;
    await node.restart();
    await goesOn();
  }
  expect((await client.api.nodes.list()).nodes).toMatchObject(
    nodes.map(() => ({ version: "99.0.0", state: "online" })),
  );
  finished = true;

  for (const window of windows) {
    expect(await window.seen("done")).toMatchObject({ reason: "completed" });
    expect(window.records).toEqual((await client.archive(window.id)).records);
    expect(new Set(window.all("tool_result").map(({ status }) => status))).toEqual(new Set(["success"]));
    expect(new Set(window.all("node_changed").map(({ reason }) => reason))).toEqual(new Set(["placed", "drained"]));
  }
}, 120_000);
