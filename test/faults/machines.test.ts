// Faults of the machines and networks under a cluster, which the simulator has only models of.
import { randomBytes } from "node:crypto";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { uptime } from "node:os";
import { join } from "node:path";
import { connect, readLogin } from "@baton/client";
import { expect, onTestFinished, test } from "vitest";
import { canCutPower, mountVolatileDisk } from "../support/disks.ts";
import { eventually } from "../support/eventually.ts";
import { useMachines } from "../support/machines.ts";
import { descendantsOf, signalIfAlive } from "../support/processes.ts";
import { startReplicatedPostgres } from "../support/servers/postgres.ts";
import { startSlowLink } from "../support/servers/slow-link.ts";
import { begin, ofType, runTurn } from "../support/sessions.ts";

const machines = useMachines();

test("when the primary Postgres is killed and its standby promoted, nothing acknowledged is lost", async () => {
  const postgres = machines.own(await startReplicatedPostgres());
  await machines.start("replicated", ["up", "--port", "0", "--kind", "server", "--database-url", postgres.url]);
  const client = machines.client("replicated");
  const marks = machines.file("marks", "");
  const window = await begin(client, "");
  const sent: string[] = [];
  const sendSome = async (count: number) => {
    for (let left = count; left > 0; left--) {
      const text = `echo ${sent.length} >> ${marks}`;
      await window.send(`/queue add ${text}`);
      sent.push(text);
    }
  };
  await sendSome(10);
  await window.seen("done");
  await Promise.all([sendSome(10), postgres.killPrimary().then(postgres.promote)]);

  await window.seen("done", sent.length);
  expect(window.all("user_message").map(({ text }) => text)).toEqual(sent);
  expect(new Set(window.all("done").map(({ reason }) => reason))).toEqual(new Set(["completed"]));
  expect(readFileSync(marks, "utf8")).toBe(sent.map((_, n) => `${n}\n`).join(""));
  expect(window.records).toEqual((await client.archive(window.id)).records);
});

test.runIf(canCutPower)(
  "after a loss of power, the log, the packs and a pull hold all that was acknowledged",
  async () => {
    const disk = await mountVolatileDisk(machines.homeOf("laptop"));
    const { under, fromOutside } = disk;
    writeFileSync(join(fromOutside, "config.yaml"), JSON.stringify(machines.model.config), { flush: true });
    const laptop = await machines.start("laptop", ["up", "--port", "0"], { under });
    const baton = (...args: string[]) => machines.output("laptop", args, { under });
    const [source, pulled] = [join(machines.root, "source"), join(machines.root, "pulled")];
    const large = randomBytes(1_000_000);
    mkdirSync(source);
    writeFileSync(join(source, "large"), large);
    const copy = await mountVolatileDisk(pulled);
    const flags = ["--permissions", "full", "--send", source];
    const id = await baton("run", "--detach", ...flags, "echo made > small");
    await baton("watch", id, "--until-idle");
    await machines.output("admin", ["files", "pull", id, join(pulled, "work")], {
      under: copy.under,
      env: { BATON_TOKEN: readLogin(fromOutside) },
    });
    const readLog = async () => (await baton("watch", id, "--until-idle", "--json")).match(/.*"seq":.*/g);
    const log = await readLog();
    expect(log?.at(-1)).toContain('"done"');

    const processes = [laptop.running.pid, ...descendantsOf(laptop.running.pid).map(({ pid }) => pid)];
    for (const pid of processes) signalIfAlive(pid, "SIGSTOP");
    for (const each of [disk, copy]) each.cutPower();
    for (const pid of processes) signalIfAlive(pid, "SIGKILL");
    for (const each of [disk, copy]) await eventually(() => each.restorePower() ?? true);

    expect(readFileSync(join(copy.fromOutside, "work/small"), "utf8")).toBe("made\n");
    expect(readFileSync(join(copy.fromOutside, "work/large")).equals(large)).toBe(true);
    // The node learns from the machine's uptime that its own copy of the files may have lost writes.
    laptop.options.under = [...under, "unshare", "--time", `--boottime=-${Math.floor(uptime())}`];
    await laptop.restart();
    expect(await readLog()).toEqual(log);
    const client = connect({ token: readLogin(fromOutside) });
    onTestFinished(() => client.close());
    const events = await runTurn(client, `cmp large ${source}/large && cat small`, { resumeSessionId: id });
    expect(ofType(events, "tool_result")).toMatchObject([{ output: "made\n" }]);
  },
  120_000,
);

test("a laptop on a slow link that loses packets sends a large directory, and keeps its session", async () => {
  await machines.start("hub", ["up", "--port", "0", "--kind", "server", "--database-url", await machines.database()]);
  const client = machines.client("hub");
  const link = machines.own(await startSlowLink(client.url, { delayMs: 200, loss: 0.02, bytesPerMs: 1000 }));
  const { token } = await client.api.nodes.invite();
  await machines.start("far", ["join", token, "--name", "far", "--kind", "local", "--url", link.url]);
  const dir = join(machines.root, "project");
  mkdirSync(dir);
  // It takes longer than a lease to send.
  writeFileSync(join(dir, "large"), randomBytes(13_000_000));

  const events = await runTurn(client, "echo made > small", { workspace: { kind: "portable", node: "far", dir } });
  expect(events.at(-1)).toMatchObject({ type: "done", reason: "completed", node: "far" });
  expect(ofType(events, "node_changed")).toMatchObject([{ reason: "placed" }]);
  expect([...(await client.tree(events.at(-1)?.sessionId ?? "", "current")).keys()]).toEqual(["large", "small"]);
}, 120_000);
