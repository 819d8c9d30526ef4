import type { Event } from "@baton/protocol";
import { expect, test } from "vitest";
import { steps } from "../support/model/model.ts";
import { bash } from "../support/sessions.ts";
import { Simulation } from "./simulation.ts";

/** A node is cut off during the second of three calls, and comes back once its session has moved on. */
async function failOver(seed: number) {
  const simulation = await Simulation.start(seed);
  try {
    const { world, network } = simulation;
    await simulation.addCoordinator("coordinator");
    await simulation.addNode("a");
    await simulation.addNode("b");
    const calls = [1, 600, 1].map((seconds, n) => ({ calls: [bash(`touch made/t${n}; sleep ${seconds}`)] }));
    simulation.script = steps(...calls, "Done.");

    const { client } = simulation;
    const session = { placement: { preferNode: "a" }, settings: { permissions: "full" } };
    const records: Event[] = [];
    const turn = (async () => {
      for await (const event of client.run({ text: "Go", session })) if (event.seq > 0) records.push(event);
    })();
    await world.pass(5000);
    network.cutOff("a");
    const cutOffAtMs = Date.now();
    await world.run(turn);
    const whileCutOff = structuredClone(simulation.commands);
    network.heal("a");
    await world.pass(5000);

    const stored = await world.run(client.archive(records[0]?.sessionId ?? ""));
    const { nodes } = await world.run(client.api.nodes.list());
    return { simulation, records, stored, nodes, cutOffAtMs, whileCutOff };
  } finally {
    await simulation.stop();
  }
}

test("a session fails over between two runners, with its files", async () => {
  const { simulation, records, stored, nodes, cutOffAtMs, whileCutOff } = await failOver(1);
  const { leaseMs } = simulation.config.cluster;
  const ofType = (type: Event["type"]) => records.filter((record) => record.type === type);

  expect(ofType("tool_result")).toMatchObject([
    { node: "a", status: "success" },
    { node: "b", status: "unknown" },
    { node: "b", status: "success", output: "t0\nt2\nfinished" },
  ]);
  expect(records.at(-1)).toMatchObject({ type: "done", reason: "completed", node: "b" });
  const moved = ofType("node_changed").at(-1) as Event;
  expect(moved).toMatchObject({ reason: "failover", from: "a", node: "b" });
  // The last heartbeat came up to a fifth of a lease before the cut.
  expect(moved.atMs - cutOffAtMs).toBeGreaterThan(0.8 * leaseMs);
  expect(moved.atMs - cutOffAtMs).toBeLessThan(1.1 * leaseMs);

  // The lost call ran once, went on unaware, and was ended when its node learned of the loss.
  expect(whileCutOff[1]?.outcome).toBe("running");
  expect(simulation.commands).toEqual([
    { token: "t0", node: "a", outcome: "finished" },
    { token: "t1", node: "a", outcome: "killed" },
    { token: "t2", node: "b", outcome: "finished" },
  ]);
  expect(stored.records).toEqual(records);
  expect(nodes).toMatchObject([
    { state: "online", running: 0 },
    { state: "online", running: 0 },
  ]);
  expect(simulation.logged.filter(({ level }) => level > 40)).toEqual([]);
});

test("an outside agent's session moves when its node hears of an approval and of the move at once", async () => {
  const simulation = await Simulation.start(1);
  try {
    const { world, network } = simulation;
    await simulation.addCoordinator("coordinator");
    await simulation.addNode("a");
    await simulation.addNode("b");
    simulation.script = steps({ calls: [bash("touch made/t1")] }, "Done.");
    const { client } = simulation;
    const settings = { agent: "outside", permissions: "ask" };
    const { id } = await world.run(client.api.sessions.create({ placement: { preferNode: "a" }, settings }));
    const sessionNow = () => world.run(client.api.sessions.get({ sessionId: id }));
    await world.run(client.act(id, { $case: "say", value: { text: "Go" } }));
    await world.pass(1000);
    const callId = (await sessionNow()).pending[0]?.callId;

    network.odds.drop = 1;
    await world.run(client.act(id, { $case: "answer", value: { callId, decision: "once" } }));
    await world.run(client.act(id, { $case: "move", value: { node: "b" } }));
    await world.pass(100);
    network.odds.drop = 0;
    await world.pass(simulation.config.cluster.leaseMs);

    expect(simulation.commands).toMatchObject([{ token: "t1", node: "a", outcome: "finished" }]);
    expect(await sessionNow()).toMatchObject({ node: "b" });
  } finally {
    await simulation.stop();
  }
});
