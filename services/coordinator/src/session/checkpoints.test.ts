import { isDeepStrictEqual } from "node:util";
import type { Append } from "@baton/protocol";
import { expect, test } from "vitest";
import { isRoutine } from "./accept.ts";
import { turnOfRoutineCheckpoints } from "./checkpoints.ts";
import type { NodeState } from "./fleet.ts";
import { node, Scenario } from "./testing.ts";

const inDirectory = (kind: "fixed" | "portable") => ({ workspace: { kind, node: "a", dir: "/w" } });

function idle({ create = {}, hasBackground = false, problem = "", slots = 4 } = {}) {
  const scenario = new Scenario(create, [node("a"), node("b")]);
  scenario.type("go");
  if (problem) scenario.append([{ type: "checkpoint", problem }]);
  scenario.finish({ hasBackground });
  scenario.changeNode("a", node("a", { slots }));
  return scenario;
}

test.each<[string, Parameters<typeof idle>[0], string]>([
  ["nothing has run since the last", {}, "up to date"],
  ["a fixed directory", { create: inDirectory("fixed"), hasBackground: true }, "never copied"],
  ["background commands", { hasBackground: true }, "Taking"],
  ["a node with no free slot", { hasBackground: true, slots: 0 }, "Taking"],
  ["a failed checkpoint", { problem: "Too large." }, "Taking"],
  ["a portable session in place", { create: inDirectory("portable") }, "Taking"],
])("a request for a checkpoint: %s", (_, setting, message) => {
  const scenario = idle(setting);
  const asked = message === "Taking";
  const receipt = scenario.type("/checkpoint");
  expect([receipt.message, receipt.itemId !== ""]).toEqual([expect.stringContaining(message), asked]);
  expect(scenario.view()).toMatchObject({ checkpointing: asked, node: "a", state: asked ? "running" : "idle" });
});

type Sent = Partial<Append> & { problem?: string };

test.each<[string, earlier: Sent | undefined, next: Sent, routine: boolean]>([
  ["after a sound one", {}, {}, true],
  ["the session's first", undefined, {}, false],
  ["one that fails", {}, { problem: "Too large.", files: undefined }, false],
  ["after one that failed", { problem: "Too large.", files: undefined }, {}, false],
  ["as background commands start", {}, { hasBackground: true }, false],
  ["as they end", { hasBackground: true }, {}, false],
])("a checkpoint needs no decision only if one would change nothing: %s", (_, earlier, next, routine) => {
  const scenario = new Scenario();
  scenario.type("go");
  const files = {
    sessionId: "s",
    trees: [{ name: "current", base: "", root: "r" }],
    pack: new Uint8Array(),
    opensTurn: false,
  };
  const appendOf = ({ problem, ...flags }: Sent) =>
    scenario.nextAppend([{ type: "checkpoint", problem }], { files, ...flags });
  if (earlier) scenario.receive(appendOf(earlier));
  const { session } = scenario.stored();
  const append = appendOf(next);
  expect(isRoutine(append) && turnOfRoutineCheckpoints(session) === 1).toBe(routine);
  scenario.receive(append);
  const [before, after] = [session, scenario.stored().session].map(({ files }) => ({
    ...files,
    treeVersion: files.treeVersion > 0,
  }));
  expect(isDeepStrictEqual(before, after)).toBe(routine);
});

test.each(["silent", "dead"] as const)("a node that turns %s is not waited for, and no other is asked", (standing) => {
  const scenario = idle({ hasBackground: true });
  scenario.type("/checkpoint");
  scenario.changeNode("a", { standing });
  expect(scenario.type("/checkpoint")).toMatchObject({ itemId: "", message: expect.stringContaining("a is away") });
  expect(scenario.view()).toMatchObject({ checkpointing: false, node: "a", state: "idle", hasBackground: true });
});

test("a checkpoint that was begun for one request doesn't answer the next", () => {
  const scenario = idle({ hasBackground: true });
  const { itemId } = scenario.type("/checkpoint");
  scenario.type("/checkpoint");
  scenario.append([{ type: "checkpoint" }], { handledItemIds: [itemId], release: true, hasBackground: true });
  expect(scenario.view()).toMatchObject({ checkpointing: true, state: "running" });
});

test.each<[Partial<NodeState>, endsCommands: boolean]>([
  [{ draining: true }, true],
  [{ leaving: true }, true],
  [{ boot: 2 }, false],
])("background commands on a node that becomes %j are checkpointed before the next turn", (change, endsCommands) => {
  const scenario = idle({ hasBackground: true });
  scenario.changeNode("a", change);
  scenario.type("next");
  const { holder } = scenario.stored().session.assignment;
  expect([holder?.nodeId, holder?.handOff !== undefined, scenario.view().turn]).toEqual(["a", endsCommands, 1]);
  scenario.append([{ type: "checkpoint" }], { release: true, handedOff: endsCommands });
  expect(scenario.view()).toMatchObject({ turn: 2, node: endsCommands ? "b" : "a", hasBackground: false });
});

test("a drain doesn't repeat a checkpoint that fails", () => {
  const scenario = idle({ hasBackground: true });
  scenario.changeNode("a", { draining: true });
  scenario.append([{ type: "checkpoint", problem: "Too large." }], { release: true, hasBackground: true });
  expect(scenario.view()).toMatchObject({ state: "idle", checkpointProblem: "Too large." });
});
