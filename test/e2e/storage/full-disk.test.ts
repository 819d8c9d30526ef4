import { copyFileSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import { connect, readLogin } from "@baton/client";
import { expect, onTestFinished, test } from "vitest";
import { mountSmallDisk } from "../../support/disks.ts";
import { eventually } from "../../support/eventually.ts";
import { useMachines } from "../../support/machines.ts";
import { begin, ofType, runTurn } from "../../support/sessions.ts";

const machines = useMachines();

test.runIf(process.platform === "linux")(
  "a full disk refuses new work, while a restart, a stop, a delete and a backup go through",
  async () => {
    const { under, fromOutside, fill, makeRoom } = await mountSmallDisk(machines.homeOf("hub"), 220);
    copyFileSync(machines.file("config.yaml", JSON.stringify(machines.model.config)), join(fromOutside, "config.yaml"));
    const hub = await machines.start("hub", ["up", "--port", "0", "--name", "hub"], { under });
    const open = () => connect({ token: readLogin(fromOutside) });
    let client = open();
    onTestFinished(() => client.close());
    const settings = { permissions: "full" };
    const large = await client.create({ settings, placement: { labels: { no: "node" } } });
    // Too much to copy in memory for a backup.
    const text = Array.from({ length: 150_000 }, Math.random).join();
    for (let count = 0; count < 2; count++) await client.send(large.id, `/queue add ${text}`);
    const { id } = await client.create({ settings });
    const started = join(machines.root, "started");
    await client.send(id, `echo $$ > ${started}; sleep 300`);
    const pid = Number(await eventually(() => readFileSync(started, "utf8")));

    // Like a runaway command, this takes whatever space comes free.
    fill();
    const filling = setInterval(fill, 20);
    onTestFinished(() => clearInterval(filling));
    const refusal = { code: "unavailable", message: expect.stringMatching(/disk of .* is full/) };
    await expect(client.api.sessions.send({ sessionId: id, text: "more" })).rejects.toMatchObject(refusal);
    await expect(client.api.sessions.create({})).rejects.toMatchObject(refusal);

    await client.send(id, "/stop");
    expect(await client.api.sessions.get({ sessionId: id })).toMatchObject({ state: "idle", lastDone: "stopped" });
    await eventually(() => !statSync(`/proc/${pid}`, { throwIfNoEntry: false }));
    const backup = join(machines.root, "backup.gz");
    await machines.output("hub", ["backup", backup], { under });
    expect(gunzipSync(readFileSync(backup)).length).toBeGreaterThan(2 * text.length);
    await machines.output("hub", ["session", "delete", large.id, "--yes"], { under });
    clearInterval(filling);

    await hub.kill();
    fill();
    await hub.restart();
    client.close();
    client = open();
    expect((await client.api.sessions.list({})).sessions).toMatchObject([{ id, lastDone: "stopped" }]);
    makeRoom();
    expect((await runTurn(client, "true", { resumeSessionId: id })).at(-1)).toMatchObject({ reason: "completed" });
  },
  120_000,
);

test.runIf(process.platform === "linux").each([
  ["the packs", "packs-hub/data/packs", /Can't use the packs in .*no space left/],
  ["a node", "worker", /no space left/i],
])(
  "a full disk under %s is named, a stop and a delete go through, and work goes on once there is room",
  async (_, directory, cause) => {
    const { under, fill, makeRoom } = await mountSmallDisk(machines.homeOf(directory), 16);
    const isUnderPacks = directory !== "worker";
    const [hub, node] = isUnderPacks ? ["packs-hub", "packs-worker"] : ["workers-hub", "worker"];
    const database = isUnderPacks ? [] : ["--database-url", await machines.database()];
    await machines.start(hub, ["up", "--port", "0", "--no-node", ...database], { under });
    const client = machines.client(hub);
    await machines.start(node, ["join", (await client.api.nodes.invite()).token], { under });
    const doomed = await client.create();

    const window = await begin(client, "echo kept > small");
    await window.seen("done");
    fill();
    await window.send("head -c 2000000 /dev/urandom > large");
    await eventually(() => cause.test(JSON.stringify(window.events)));
    await window.send("/stop");
    await window.becomes("idle");
    await client.api.sessions.delete({ sessionId: doomed.id });

    makeRoom();
    // Nobody asks for this checkpoint.
    if (isUnderPacks) await eventually(async () => (await client.tree(window.id, "current")).has("large"), 60_000);
    const events = await runTurn(client, "head -c 2000000 /dev/urandom > large; cat small", {
      resumeSessionId: window.id,
    });
    expect(ofType(events, "tool_result")).toMatchObject([{ output: "kept\n" }]);
    expect((await client.tree(window.id, "current")).get("large")).toMatchObject({ size: 2_000_000 });
  },
  120_000,
);
