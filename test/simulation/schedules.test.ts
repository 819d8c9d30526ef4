import { expect, onTestFinished, test, vi } from "vitest";
import type { Core } from "../../services/coordinator/src/core.ts";
import { steps } from "../support/model/model.ts";
import { bash } from "../support/sessions.ts";
import { Simulation } from "./simulation.ts";

const everyTenSeconds = "*/10 * * * * *";
const run = { text: "Go", session: { settings: { permissions: "full" } } };

/** Coordinators and a node, one second after a due time. */
async function start(coordinators: number) {
  const simulation = await Simulation.start(1);
  onTestFinished(() => simulation.stop());
  const { world } = simulation;
  const all = [];
  for (let n = 1; n <= coordinators; n++) all.push(await simulation.addCoordinator(`coordinator-${n}`));
  const first = all[0] as (typeof all)[number];
  await simulation.addNode("a");
  await world.pass(11_000 - (Date.now() % 10_000));
  const { api } = simulation.client;
  await world.run(api.schedules.add({ name: "often", cron: everyTenSeconds, run }));
  const firings = async () => (await world.run(simulation.client.api.schedules.get({ name: "often" }))).firings;
  return { simulation, world, first, api, firings };
}

test("three coordinators fire each due time once, skip those that a run outlasts, and keep a pause", async () => {
  const { simulation, world, api, firings } = await start(3);
  await world.pass(23_000);
  const { sessions } = await world.run(api.sessions.list());
  const ran = { origin: "schedule", startedBy: "often", turn: 1, lastDone: "completed", settings: { maxRounds: 200 } };
  expect(sessions).toMatchObject([ran, ran]);
  expect((await firings()).map(({ sessionId }) => sessionId)).toEqual(sessions.map(({ id }) => id));

  simulation.script = steps({ calls: [bash("touch made/t1; sleep 23")] }, "Done.");
  await world.pass(10_000);
  await expect(world.run(api.schedules.run({ name: "often" }))).rejects.toThrow("is still going on");
  await world.pass(22_000);
  expect(await firings()).toMatchObject([{ skipped: 2, session: { lastDone: "completed" } }, { skipped: 0 }, {}]);

  await world.run(api.schedules.pause({ name: "often" }));
  await world.pass(16_000);
  const { nextAtMs = 0 } = await world.run(api.schedules.resume({ name: "often" }));
  expect(nextAtMs).toBeGreaterThan(Date.now());
  await world.pass(2000);
  expect(await firings()).toHaveLength(3);
  expect(simulation.logged).toEqual([]);
});

test("the times missed while no coordinator ran make one firing", async () => {
  const { simulation, world, first, firings } = await start(1);
  first.process.kill();
  await world.pass(60_000);
  await simulation.addCoordinator("second");
  await world.pass(5000);
  expect(await firings()).toMatchObject([{ skipped: 0, session: { origin: "schedule" } }]);
});

test.each(["before", "after"])(
  "a coordinator that dies just %s it starts the session leaves one session",
  async (when) => {
    const { simulation, world, first, firings } = await start(1);
    const { registry } = (first.core as Core).parts;
    const original = registry.run.bind(registry);
    vi.spyOn(registry, "run").mockImplementation(async (...call) => {
      if (when === "after") await original(...call);
      first.process.kill();
      return new Promise(() => {});
    });
    await world.pass(11_000);
    await simulation.addCoordinator("second");
    await world.run(simulation.client.api.schedules.pause({ name: "often" }));
    expect(await firings()).toMatchObject([{ sessionId: "" }]);
    await world.pass(6000);
    const { sessions } = await world.run(simulation.client.api.sessions.list());
    expect(sessions.map(({ turn, queue }) => turn + queue.length)).toEqual([1]);
    expect(await firings()).toMatchObject([{ sessionId: sessions[0]?.id }]);
  },
);
