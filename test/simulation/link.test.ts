import { limits, SnapshotAnswer, subjects } from "@baton/protocol";
import { BinaryWriter } from "@bufbuild/protobuf/wire";
import { afterAll, beforeAll, expect, test } from "vitest";
import type { SimulatedCoordinator } from "./coordinator.ts";
import { Simulation } from "./simulation.ts";

let simulation: Simulation;
let first: SimulatedCoordinator;
let second: SimulatedCoordinator;

async function commitsPublishedInTurn() {
  const published: string[] = [];
  simulation.nats.onPublish = (subject) => published.push(subject);
  await simulation.world.run(
    (async () => {
      for await (const _ of simulation.client.run({ text: "Go" }));
    })(),
  );
  return published.filter((subject) => subject === subjects.commits).length;
}

beforeAll(async () => {
  simulation = await Simulation.start(2);
  first = await simulation.addCoordinator("first");
  await simulation.addNode("a");
});
afterAll(() => simulation.stop());

test("commits are published for as long as another coordinator subscribes, however silent it is", async () => {
  expect(await commitsPublishedInTurn()).toBe(0);
  second = await simulation.addCoordinator("second");
  await simulation.world.pass(100);
  simulation.network.cutOff("second");
  await simulation.world.pass(8000);
  expect(await commitsPublishedInTurn()).toBeGreaterThan(0);
  simulation.network.heal("second");
});

test("a coordinator's call brings back the node's reply or error, of any size, through any coordinator", async () => {
  const { world, network } = simulation;
  let answer: () => SnapshotAnswer;
  const node = await simulation.enrolNode("b");
  const { link } = await world.run(node.connect());
  link.serve(() => {}, { offerSnapshot: async () => answer() } as never);
  const ask = (coordinator: SimulatedCoordinator) =>
    world.run(
      coordinator.serve(({ parts }) =>
        parts.link.call(node.nodeId, "offerSnapshot", { sessionId: "s", ticket: "" }, 5000),
      ),
    );

  answer = () => ({ restored: true });
  expect(await ask(first)).toEqual({ restored: true });
  answer = () => {
    throw new Error("The disk is gone.");
  };
  await expect(ask(first)).rejects.toMatchObject({ code: "internal", message: "The disk is gone." });

  // A field that the coordinator doesn't know makes the reply as large as need be.
  const padded = (bytes: number) => {
    const field = new BinaryWriter().bytes(new Uint8Array(bytes)).finish();
    return SnapshotAnswer.decode(Buffer.concat([Uint8Array.of(0x7a), field, Uint8Array.of(0x08, 1)]));
  };
  answer = () => padded(3 * limits.maxNatsPayloadBytes);
  expect([await ask(first), await ask(second)]).toEqual([{ restored: true }, { restored: true }]);
  answer = () => padded(limits.maxNodeReplyBytes);
  await expect(ask(second)).rejects.toMatchObject({ code: "too_large" });

  network.cutOff("b");
  await expect(ask(first)).rejects.toMatchObject({ code: "unavailable" });
});
