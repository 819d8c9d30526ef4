import { expect, test } from "vitest";
import { isExpired } from "./retention.ts";
import { Scenario } from "./testing.ts";

const failedCheckpoint = { type: "checkpoint", problem: "Too large." } as const;

test.each<[string, (scenario: Scenario) => unknown, boolean]>([
  ["is idle", (s) => s.finish(), true],
  ["is in a turn", () => {}, false],
  ["has a held queue", (s) => [s.type("/queue next"), s.append([{ type: "done", reason: "failed" }])], false],
  ["has background commands", (s) => s.finish({ hasBackground: true }), false],
  ["has a failed checkpoint", (s) => [s.append([failedCheckpoint]), s.finish()], false],
])("whether an old session that %s has expired", (_, steps, expired) => {
  const scenario = new Scenario();
  scenario.type("go");
  steps(scenario);
  const { session } = scenario.stored();
  expect([isExpired(session, 1000, 2000), isExpired(session, 3000, 2000)]).toEqual([expired, false]);
});
