import { childIdOf } from "@baton/agent";
import { limits } from "@baton/protocol";
import { expect, test } from "vitest";
import type { NodeState } from "../fleet.ts";
import { node, Scenario } from "../testing.ts";

function running(...setting: ConstructorParameters<typeof Scenario>) {
  const scenario = new Scenario(...setting);
  scenario.type("go");
  return scenario;
}

const holding = (scenario: Scenario, id = "s") => {
  const { holder } = scenario.stored(id).session.assignment;
  return `${scenario.view(id).state} ${holder?.nodeId ?? "unheld"}${holder?.handOff ? " handing off" : ""}`;
};

test.each<[Partial<NodeState>, withAnother: string, alone: string]>([
  [{}, "running a", "running a"],
  [{ standing: "silent" }, "running b", "waiting a"],
  [{ standing: "dead" }, "running b", "waiting unheld"],
  [{ draining: true }, "running a handing off", "running a"],
  [{ sleeping: true }, "running a handing off", "running a"],
  [{ leaving: true }, "running a handing off", "running a handing off"],
])("a turn whose node becomes %j", (change, withAnother, alone) => {
  const scenarios = [running(), running({}, [node("a")])];
  for (const scenario of scenarios) scenario.changeNode("a", change);
  expect(scenarios.map((scenario) => holding(scenario))).toEqual([withAnother, alone]);
});

test("a stop ends a turn whose node is away, and gives its open call a result", () => {
  const scenario = running({}, [node("a")]);
  scenario.append([{ type: "assistant_message" }, { type: "tool_use_start", callId: "c", name: "bash" }]);
  scenario.changeNode("a", { standing: "silent" });
  scenario.type("/stop");
  expect(scenario.log.slice(-2)).toMatchObject([{ callId: "c", status: "cancelled" }, { reason: "stopped" }]);
  expect(holding(scenario)).toBe("idle unheld");
});

test.each([
  [limits.maxRecoveries, undefined],
  [limits.maxRecoveries + 1, "failed"],
])("a turn that loses its node %i times", (losses, lastDone) => {
  const scenario = running();
  for (let n = 1; n <= losses; n++) scenario.changeNode("a", { boot: 1 + n });
  expect(scenario.view().lastDone).toBe(lastDone);
});

test.each([
  ["completed", { state: "running", turn: 2, queueHeld: false }],
  ["failed", { state: "idle", turn: 1, queueHeld: true }],
] as const)("the queue after a turn that has %s", (reason, view) => {
  const scenario = running();
  scenario.type("/queue next");
  scenario.append([{ type: "done", reason }]);
  expect(scenario.view()).toMatchObject(view);
});

test("a subagent takes its parent's slot, and its answer reaches the parent's inbox", () => {
  const scenario = running({}, [node("a", { slots: 1 })]);
  const childId = childIdOf("s", "c");
  scenario.append([{ type: "subagent_started", callId: "c", childId, prompt: "help" }]);
  expect(holding(scenario, childId)).toBe("running a");
  scenario.append([{ type: "assistant_message", text: "Helped." }], {}, childId);
  scenario.finish({}, childId);
  expect([...scenario.stored().items.values()]).toMatchObject([
    { kind: { value: { callId: "c", output: "Helped." } } },
  ]);
});
