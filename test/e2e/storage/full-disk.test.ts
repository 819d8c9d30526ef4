import { appendFileSync, copyFileSync, mkdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import { connect, readLogin } from "@baton/client";
import { expect, onTestFinished, test } from "vitest";
import { eventually } from "../../support/eventually.ts";
import { useMachines } from "../../support/machines.ts";
import { Running } from "../../support/processes.ts";
import { runTurn } from "../../support/sessions.ts";

const machines = useMachines();

/** Mounts a small disk on the directory, in namespaces of its own. */
async function mountDisk(directory: string) {
  mkdirSync(directory, { recursive: true });
  const mount = `mount -t tmpfs -o size=220m tmpfs "$0" && echo mounted && exec sleep 600`;
  const holder = new Running("disk", "unshare", ["--map-root-user", "--mount", "sh", "-c", mount, directory]);
  onTestFinished(() => holder.dispose());
  await holder.waitFor("mounted");
  const under = ["nsenter", "-t", `${holder.pid}`, "--user", "--mount", "--preserve-credentials"];
  return { under, fromOutside: `/proc/${holder.pid}/root${directory}` };
}

test.runIf(process.platform === "linux")(
  "a full disk refuses new work, while a restart, a stop, a delete and a backup go through",
  async () => {
    const { under, fromOutside } = await mountDisk(machines.homeOf("hub"));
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
    const filler = join(fromOutside, "filler");
    const fill = () =>
      expect(() => {
        for (;;) appendFileSync(filler, Buffer.alloc(2 ** 20));
      }).toThrow("ENOSPC");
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
    rmSync(filler);
    expect((await runTurn(client, "true", { resumeSessionId: id })).at(-1)).toMatchObject({ reason: "completed" });
  },
  120_000,
);
