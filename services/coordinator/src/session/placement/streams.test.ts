import { linkProtocol } from "@baton/protocol";
import { expect, test } from "vitest";
import type { SessionEdit } from "../edit.ts";
import type { NodeState } from "../fleet.ts";
import { hasItem } from "../state.ts";
import { node, Scenario } from "../testing.ts";
import { planForward, requestShell } from "./streams.ts";

const address = { coordinatorId: "c", streamId: "stream" };
const old = { capabilities: [linkProtocol] };
const shell = (scenario: Scenario) =>
  scenario.decide((tx) => requestShell(tx.sessions.get("s") as SessionEdit, address, tx));
const forward = (scenario: Scenario) =>
  scenario.decide((tx) => planForward(tx.sessions.get("s") as SessionEdit, address, tx));

/** An idle session that last ran on `a`. */
function idle(a: Partial<NodeState> = {}, create = {}) {
  const scenario = new Scenario(create);
  scenario.type("go");
  scenario.finish();
  scenario.changeNode("a", a);
  return scenario;
}

test.each<[string, Partial<NodeState>, string]>([
  ["its last node", {}, "a"],
  ["its last node, though that is full", node("a", { slots: 0 }), "a"],
  ["another node, if the last is dead", { standing: "dead" }, "b"],
  ["another node, if the last is too old", node("a", old), "b"],
])("a shell in an idle session goes to %s, and opens no turn", (_, a, expected) => {
  const scenario = idle(a);
  expect([shell(scenario), shell(scenario)]).toEqual([expected, expected]);
  expect(scenario.view()).toMatchObject({ node: expected, turn: 1, hasBackground: true });
  expect(scenario.stored().items.size).toBe(1);
});

test("a request ends with its holder, so that it never waits or repeats by itself", () => {
  const scenario = idle();
  shell(scenario);
  scenario.changeNode("a", { standing: "dead" });
  expect([hasItem(scenario.stored(), "shell"), scenario.view().state]).toEqual([false, "idle"]);
});

test.each<[Partial<NodeState>, string, string]>([
  [node("a", old), "a is too old for shells", "a is too old for shells"],
  [{ standing: "silent" }, "a is offline, and the session needs it", "a, is away"],
])("a session that needs its node says why it can't be reached: %#", (a, ofShell, ofForward) => {
  const scenario = idle(a, { workspace: { kind: "fixed", node: "a", dir: "/w" } });
  expect(() => shell(scenario)).toThrow(ofShell);
  expect(() => forward(scenario)).toThrow(ofForward);
});
