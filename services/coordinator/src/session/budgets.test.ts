import { expect, test } from "vitest";
import { budgetProblem, spentUsd } from "./budgets.ts";
import { Scenario } from "./testing.ts";

const spent = (owner: string, provider: string, loggedUsd: number, relayedUsd: number) => ({
  owner,
  provider,
  loggedUsd,
  relayedUsd,
});
const spending = [spent("al", "relayed", 1, 3), spent("al", "own", 2, 0), spent("bo", "relayed", 1, 1)];

test("a reply that both the log and the relay saw counts once", () => {
  expect([spentUsd(spending, "al"), spentUsd(spending, "bo"), spentUsd(spending)]).toEqual([5, 1, 6]);
});

test.each([
  [{}, "al", undefined],
  [{ userDailyUsd: 5 }, "al", "al's daily budget of $5.00"],
  [{ userDailyUsd: 5 }, "bo", undefined],
  [{ userDailyUsd: 5, dailyUsd: 6 }, "bo", "the cluster's daily budget of $6.00"],
  [{ userDailyUsd: 0 }, "cy", "cy's daily budget"],
])("with %o, %s is told %s", (budgets, user, expected) => {
  expect(budgetProblem(user, { config: { budgets }, spending })).toEqual(expected && expect.stringContaining(expected));
});

test("a turn past its budget is let go at the round's end, waits, and goes on the next day", () => {
  const scenario = new Scenario();
  scenario.config = { ...scenario.config, budgets: { userDailyUsd: 1 } };
  scenario.type("go");
  scenario.spending = [spent("admin", "relayed", 1, 0)];
  scenario.decide(() => {});
  expect(scenario.stored().session.assignment.holder?.handOff?.byMs).toBeGreaterThan(3_600_000);
  scenario.append([], { release: true, handedOff: true });
  expect(scenario.view()).toMatchObject({ state: "waiting", waitingReason: expect.stringContaining("user_daily_usd") });
  scenario.spending = [];
  scenario.decide(() => {});
  expect(scenario.view()).toMatchObject({ state: "running", turn: 1 });
});
