import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { mkdirSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { startCluster } from "../support/cluster.ts";
import { eventually } from "../support/eventually.ts";
import { useMachines } from "../support/machines.ts";
import { runTurn } from "../support/sessions.ts";

const machines = useMachines();

test("a full disk refuses new work with the cause, and all that was acknowledged is there afterwards", async () => {
  const data = `${machines.homeOf("hub")}/data`;
  mkdirSync(data, { recursive: true });
  const mount = `mount -t tmpfs -o size=220m tmpfs '${data}' && exec "$@"`;
  const hub = await machines.start("hub", ["up", "--port", "0", "--no-node"], {
    under: ["unshare", "--mount", "sh", "-c", mount, "sh"],
  });
  const resize = (size: string) =>
    execFileSync("nsenter", ["-t", `${hub.running.pid}`, "-m", "mount", "-o", `remount,size=${size}`, data]);
  const { api } = machines.client("hub");

  const acknowledged = new Map<string, string>();
  const send = async () => {
    const { id } = await api.sessions.create({});
    const text = randomBytes(1_000_000).toString("base64");
    await api.sessions.send({ sessionId: id, text });
    acknowledged.set(id, text);
  };
  const fill = async () => {
    while (acknowledged.size < 200) await send();
  };
  await expect(fill()).rejects.toMatchObject({ code: "unavailable" });
  expect(acknowledged.size).toBeGreaterThan(0);
  await expect(fill()).rejects.toThrow(/disk .* is full/);

  resize("400m");
  await eventually(() => send().then(() => true));
  for (const [sessionId, text] of acknowledged) {
    const { queue } = await api.sessions.get({ sessionId });
    expect(queue[0]?.text.slice(0, 1000)).toBe(text.slice(0, 1000));
  }
});

test("an unreachable database refuses new work with the cause, and work goes on when it is back", async () => {
  const cluster = await startCluster({ privatePostgres: true });
  onTestFinished(() => cluster.stop());
  const [{ sessionId } = { sessionId: "" }] = await runTurn(cluster.client, "Before.");
  const before = await cluster.client.archive(sessionId);
  await cluster.kill("postgres");
  const refused = cluster.client.api.sessions.send({ sessionId, text: "During." });
  await expect(refused).rejects.toMatchObject({ code: "unavailable", message: expect.stringContaining("database") });
  await cluster.restart("postgres");
  expect((await eventually(() => cluster.client.archive(sessionId))).records).toEqual(before.records);
  expect((await runTurn(cluster.client, "After.", { resumeSessionId: sessionId })).at(-1)).toMatchObject({
    reason: "completed",
  });
});
