import { expect, onTestFinished, test, vi } from "vitest";
import { Simulation } from "./simulation.ts";

const everyTenSeconds = "*/10 * * * * *";

/** Coordinators and a node, one second after a due time. */
async function start(coordinators: number) {
  const simulation = await Simulation.start(1);
  onTestFinished(() => simulation.stop());
  const { clock } = simulation;
  const all = [];
  for (let n = 1; n <= coordinators; n++) all.push(await simulation.addCoordinator(`coordinator-${n}`));
  const first = all[0] as (typeof all)[number];
  await simulation.addNode("a", first);
  await clock.pass(11_000 - (clock.now() % 10_000));
  const { api } = first.client;
  await clock.run(api.schedules.add({ name: "often", cron: everyTenSeconds, run: { text: "Go" } }));
  const firings = async (client = first.client) =>
    (await clock.run(client.api.schedules.get({ name: "often" }))).firings;
  return { simulation, clock, first, api, firings };
}

test("three coordinators fire each due time once, skip those that a run outlasts, and keep a pause", async () => {
  const { simulation, clock, api, firings } = await start(3);
  await clock.pass(23_000);
  const { sessions } = await clock.run(api.sessions.list());
  const ran = { origin: "schedule", startedBy: "often", turn: 1, lastDone: "completed", settings: { maxRounds: 200 } };
  expect(sessions).toMatchObject([ran, ran]);
  expect((await firings()).map(({ sessionId }) => sessionId)).toEqual(sessions.map(({ id }) => id));

  simulation.script = (messages) =>
    messages.some(({ role }) => role === "tool") ? "Done." : { work: "slow", ms: 23_000 };
  await clock.pass(10_000);
  await expect(clock.run(api.schedules.run({ name: "often" }))).rejects.toThrow("is still going on");
  await clock.pass(22_000);
  expect(await firings()).toMatchObject([{ skipped: 2, session: { lastDone: "completed" } }, { skipped: 0 }, {}]);

  await clock.run(api.schedules.pause({ name: "often" }));
  await clock.pass(16_000);
  const { nextAtMs = 0 } = await clock.run(api.schedules.resume({ name: "often" }));
  expect(nextAtMs).toBeGreaterThan(clock.now());
  await clock.pass(2000);
  expect(await firings()).toHaveLength(3);
  expect(simulation.logged).toEqual([]);
});

test("the times missed while no coordinator ran make one firing", async () => {
  const { simulation, clock, first, firings } = await start(1);
  await clock.run(first.core.stop());
  await clock.pass(60_000);
  const { client } = await simulation.addCoordinator("second");
  await clock.pass(5000);
  expect(await firings(client)).toMatchObject([{ skipped: 0, session: { origin: "schedule" } }]);
});

test.each(["before", "after"])(
  "a coordinator that dies just %s it starts the session leaves one session",
  async (when) => {
    const { simulation, clock, first, firings } = await start(1);
    const { registry } = first.core.parts;
    const run = registry.run.bind(registry);
    vi.spyOn(registry, "run").mockImplementation(async (...call) => {
      if (when === "after") await run(...call);
      await first.core.stop();
      return new Promise(() => {});
    });
    await clock.pass(11_000);
    const { client } = await simulation.addCoordinator("second");
    await clock.run(client.api.schedules.pause({ name: "often" }));
    expect(await firings(client)).toMatchObject([{ sessionId: "" }]);
    await clock.pass(6000);
    const { sessions } = await clock.run(client.api.sessions.list());
    expect(sessions.map(({ turn, queue }) => turn + queue.length)).toEqual([1]);
    expect(await firings(client)).toMatchObject([{ sessionId: sessions[0]?.id }]);
  },
);
