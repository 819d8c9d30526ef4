import type { Event } from "@baton/protocol";
import { expect, onTestFinished, test } from "vitest";
import { Simulation } from "./simulation.ts";

/** A node is cut off during the second of three calls, and comes back once its session has moved on. */
async function failOver(seed: number) {
  const simulation = await Simulation.start(seed);
  onTestFinished(() => simulation.stop());
  const { clock, network } = simulation;
  const coordinator = await simulation.addCoordinator("coordinator");
  await simulation.addNode("a", coordinator);
  await simulation.addNode("b", coordinator);
  const steps = [{ work: "first", ms: 1000 }, { work: "second", ms: 600_000 }, { work: "third", ms: 1000 }, "Done."];
  simulation.script = (messages) => steps[messages.filter(({ role }) => role === "assistant").length] ?? "";

  const records: Event[] = [];
  const turn = (async () => {
    for await (const event of coordinator.client.run({ text: "Go", session: { placement: { preferNode: "a" } } }))
      if (event.seq > 0) records.push(event);
  })();
  await clock.pass(5000);
  network.cutOff("a");
  const cutOffAtMs = clock.now();
  await clock.run(turn);
  const whileCutOff = structuredClone(simulation.work);
  network.heal("a");
  await clock.pass(5000);

  const stored = await clock.run(coordinator.client.archive(records[0]?.sessionId ?? ""));
  const { nodes } = await clock.run(coordinator.client.api.nodes.list());
  return { simulation, records, stored, nodes, cutOffAtMs, whileCutOff };
}

test("a session fails over between two runners, and the same seed gives the same log", async () => {
  const { simulation, records, stored, nodes, cutOffAtMs, whileCutOff } = await failOver(1);
  const { leaseMs } = simulation.config.cluster;
  const ofType = (type: Event["type"]) => records.filter((record) => record.type === type);

  expect(ofType("tool_result")).toMatchObject([
    { node: "a", status: "success" },
    { node: "b", status: "unknown" },
    { node: "b", status: "success" },
  ]);
  expect(records.at(-1)).toMatchObject({ type: "done", reason: "completed", node: "b" });
  const moved = ofType("node_changed").at(-1) as Event;
  expect(moved).toMatchObject({ reason: "failover", from: "a", node: "b" });
  // The last heartbeat came up to a fifth of a lease before the cut.
  expect(moved.atMs - cutOffAtMs).toBeGreaterThan(0.8 * leaseMs);
  expect(moved.atMs - cutOffAtMs).toBeLessThan(1.1 * leaseMs);

  // The lost call ran once, went on unaware, and was ended when its node learned of the loss.
  expect(whileCutOff[1]?.outcome).toBe("running");
  expect(simulation.work).toEqual([
    { work: "first", node: "a", outcome: "finished" },
    { work: "second", node: "a", outcome: "killed" },
    { work: "third", node: "b", outcome: "finished" },
  ]);
  expect(stored.records).toEqual(records);
  expect(nodes).toMatchObject([
    { state: "online", running: 0 },
    { state: "online", running: 0 },
  ]);
  expect(simulation.logged.filter(({ level }) => level > 40)).toEqual([]);

  const timeline = (log: Event[]) => log.map(({ seq, atMs, type, node, epoch }) => [seq, atMs, type, node, epoch]);
  expect(timeline((await failOver(1)).records)).toEqual(timeline(records));
});
