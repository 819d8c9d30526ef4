import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, mkdtempSync, rmSync, statSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { hostname, tmpdir } from "node:os";
import { join } from "node:path";
import { connect } from "@baton/client";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { runBaton, spawnBaton } from "../../support/baton.ts";
import { type Cluster, startCluster } from "../../support/cluster.ts";
import { eventually } from "../../support/eventually.ts";
import { steps } from "../../support/model/model.ts";
import { disposeAll, type Running } from "../../support/processes.ts";
import { freePort } from "../../support/servers/ports.ts";
import { createDatabase } from "../../support/servers/postgres.ts";

const root = mkdtempSync(join(tmpdir(), "baton-up-"));
const newHome = () => join(mkdtempSync(join(root, "home-")), ".baton");

afterAll(() => rmSync(root, { recursive: true }));

describe("baton up, with nothing but a home", () => {
  // Too long for a Unix socket's path, and with characters that a shell or a config file could trip on.
  const home = join(root, `Zoë's "files" $x`, "x".repeat(100));
  let up: Running;
  let sessionId: string;

  const spawnUp = (...flags: string[]) => spawnBaton(["up", "--port", "0", ...flags], { home, env: { TMPDIR: root } });
  const start = async (...flags: string[]) => {
    up = spawnUp(...flags);
    await up.waitFor("Press Ctrl-C to stop");
  };
  afterAll(disposeAll);
  const api = () => {
    const client = connect({ home });
    onTestFinished(() => client.close());
    return client.api;
  };
  const expectAllThere = async () => {
    expect(await api().sessions.get({ sessionId })).toMatchObject({ title: "kept" });
    expect((await api().nodes.list({})).nodes).toMatchObject([{ name: hostname(), kind: "local", state: "online" }]);
  };

  test("starts after a kill during its first start, and says what runs and what is missing", async () => {
    const killed = spawnUp();
    await eventually(() => existsSync(join(home, "data/postgres.new")));
    await killed.end("SIGKILL");

    await start();

    expect(up.stdout).toMatch(/running at http:\/\/127\.0\.0\.1:[1-9]\d+/);
    expect(up.stdout).toMatch(/Open the web UI: +http:\S+#\S+/);
    expect(up.stdout).toContain("No model is configured. Set ANTHROPIC_API_KEY");
    for (const line of up.stderr.trim().split("\n")) expect(JSON.parse(line)).toHaveProperty("msg");
    expect([statSync(home).mode & 0o777, statSync(join(home, "token")).mode & 0o777]).toEqual([0o700, 0o600]);
    sessionId = (await api().sessions.create({ title: "kept" })).id;
    await expectAllThere();
  });

  test("refuses a second one in the same home", async () => {
    const second = await runBaton(["up", "--port", "0"], { home });
    expect(second).toMatchObject({ code: 1, stderr: expect.stringContaining(`(process ${up.pid})`) });
    await expectAllThere();
  });

  test("leaves no child after kill -9, and starts again with its data", async () => {
    await up.end("SIGKILL");
    await eventually(() => up.orphans.length === 0);
    await start();
    await expectAllThere();
  });

  test("ends cleanly at Ctrl-C, and starts again with its data", async () => {
    await up.end("SIGINT");
    expect((await up.result).code).toBe(0);
    await eventually(() => up.orphans.length === 0);
    await start();
    await expectAllThere();
  });

  test("has its node back after a run on another database", async () => {
    const database = await createDatabase();
    onTestFinished(() => database.stop());
    await up.end("SIGTERM");
    const url = new URL(database.url);
    url.password ||= "secret";
    await start("--database-url", url.href);
    expect(execFileSync("ps", ["-o", "args=", "-p", String(up.pid)], { encoding: "utf8" }).trim()).toBe("baton up");
    await expect(api().sessions.get({ sessionId })).rejects.toMatchObject({ code: "not_found" });
    await up.end("SIGTERM");
    await start();
    await expectAllThere();
  });
});

describe("the children of baton up", () => {
  let cluster: Cluster;
  beforeAll(async () => {
    cluster = await startCluster({ embedded: true });
  });
  afterAll(() => cluster.stop());

  test.each(["postgres", "nats", "local"])("%s is replaced when it is killed", async (part) => {
    await cluster.restart(part);
    const events = [];
    for await (const event of cluster.client.run({ text: "Still there?" })) events.push(event);
    expect(events.at(-1)).toMatchObject({ type: "done", reason: "completed" });
  });

  test("a node that was removed stays down, and joins anew at the next start", async () => {
    await cluster.client.api.nodes.remove({ name: "local" });
    await cluster.process("coordinator").waitFor("stays down");
    await cluster.restart("coordinator");
    await eventually(async () => (await cluster.client.api.nodes.list({})).nodes[0]?.state === "online");
  });

  test("at Ctrl-C the node leaves first, so a running command's result is kept", async () => {
    const [started, released] = [join(cluster.root, "started"), join(cluster.root, "released")];
    const command = `touch '${started}'; until [ -e '${released}' ]; do sleep 0.05; done; echo finished`;
    cluster.model.script = steps({ calls: [{ name: "bash", input: { command } }] }, "Done.");
    const { id } = await cluster.client.create({ settings: { permissions: "full" } });
    await cluster.client.send(id, "Work.");
    await eventually(() => existsSync(started));

    const up = cluster.process("coordinator");
    up.signal("SIGINT");
    await up.waitFor("hands its sessions off");
    writeFileSync(released, "");
    expect((await up.result).code).toBe(0);

    await cluster.restart("coordinator");
    const { records } = await eventually(() => cluster.client.archive(id));
    expect(records.filter(({ type }) => type === "tool_result")).toMatchObject([
      { status: "success", output: expect.stringContaining("finished") },
    ]);
  });
});

describe("a start that can't work says why, with no stack trace", () => {
  const expectRefusal = async (args: string[], code: number, message: string, home = newHome()) => {
    const result = await runBaton(args, { home });
    expect(result).toMatchObject({ code, stdout: "", stderr: expect.stringContaining(message) });
    expect(result.stderr).not.toMatch(/^\s+at |hunter2/m);
  };

  test.each([
    [["up", "--port", "70000"], "from 0 to 65535"],
    [["up", "--nats-url", "localhost"], "nats://"],
    [["up", "--port", "0", "--database-url", "mysql://db"], "postgres://"],
    [["up", "--tls-cert", "cert.pem"], "--tls-key"],
    [["join", "--label", "gpu"], "KEY=VALUE"],
    [["join", "--root", join(root, "absent")], "is not a directory"],
    [["join", "half-a-token"], "not a whole Baton token"],
    [["join"], "baton node invite"],
  ])("baton %j", (args, message) => expectRefusal(args, 2, message));

  test("a port in use", async () => {
    const port = await freePort();
    const server = createServer().listen(port, "127.0.0.1");
    await once(server, "listening");
    onTestFinished(() => void server.close());
    await expectRefusal(["up", "--port", String(port)], 1, `Port ${port} is in use`);
  });

  test("an unreachable Postgres or NATS", async () => {
    const nowhere = `127.0.0.1:${await freePort()}`;
    const up = ["up", "--port", "0", "--database-url"];
    await expectRefusal([...up, `postgres://me:hunter2@${nowhere}/db`], 1, nowhere);
    const database = await createDatabase();
    onTestFinished(() => database.stop());
    await expectRefusal([...up, database.url, "--nats-url", `nats://${nowhere}`], 1, nowhere);
  });

  test("a damaged database is named and left as it is", async () => {
    const home = newHome();
    const kept = join(home, "data/postgres/base");
    mkdirSync(join(kept, ".."), { recursive: true });
    writeFileSync(kept, "rows");
    await expectRefusal(["up", "--port", "0"], 1, "is not a whole database", home);
    expect(statSync(kept).size).toBe(4);
  });
});

describe("baton join, with an external NATS that runs the generated config", () => {
  let cluster: Cluster;
  let home: string;
  let invite: string;
  let node: Running;

  const start = async (...args: string[]) => {
    node = cluster.spawn(["join", ...args], { home });
    await node.waitFor("Node box is running");
  };
  const listed = async () => (await cluster.client.api.nodes.list({})).nodes;
  const box = { name: "box", kind: "local", state: "online", labels: { gpu: "1" }, slots: 3, maxPermissions: "edit" };

  beforeAll(async () => {
    cluster = await startCluster({ externalNats: true, localNode: false });
    home = cluster.homeOf("box");
    invite = (await cluster.client.api.nodes.invite({})).token;
  });
  afterAll(() => cluster.stop());

  test("runs a node with its flags", async () => {
    await start(invite, ...["--name=box", "--kind=local", "--label=gpu=1", "--slots=3", "--max-permissions=edit"]);
    expect(await listed()).toMatchObject([box]);
  });

  test("refuses to run the same home twice", async () => {
    const second = await cluster.baton(["join"], { home });
    expect(second).toMatchObject({ code: 1, stderr: expect.stringContaining(`(process ${node.pid})`) });
  });

  test("right after kill -9, runs the same node again with no arguments", async () => {
    node.signal("SIGKILL");
    await start();
    expect(await listed()).toMatchObject([box]);
  });

  test("leaves at SIGTERM, and comes back with its used invite and one changed flag", async () => {
    await node.end("SIGTERM");
    expect((await node.result).code).toBe(0);
    await eventually(async () => (await listed())[0]?.state === "offline");
    await start(invite, "--slots=5");
    expect(await listed()).toMatchObject([{ ...box, slots: 5 }]);
  });

  test("a second Ctrl-C does not wait for the hand-off", async () => {
    await cluster.freeze("coordinator");
    onTestFinished(() => cluster.thaw("coordinator"));
    node.signal("SIGINT");
    await node.waitFor("Press Ctrl-C again");
    await eventually(() => {
      node.signal("SIGINT");
      return !node.isAlive;
    });
    expect((await node.result).code).toBe(130);
  });

  test("ends when it is removed, and a new invite brings it back", async () => {
    await start();
    await cluster.client.api.nodes.remove({ name: "box" });
    expect(await node.result).toMatchObject({ code: 1, stderr: expect.stringContaining("removed") });
    await start((await cluster.client.api.nodes.invite({})).token);
    expect(await listed()).toMatchObject([{ name: "box", state: "online" }]);
  });
});
