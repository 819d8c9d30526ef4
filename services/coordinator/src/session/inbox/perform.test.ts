import { expect, test } from "vitest";
import { Scenario } from "../testing.ts";

function afterTyping(...lines: string[]) {
  const scenario = new Scenario();
  for (const line of lines) scenario.type(line);
  return scenario;
}

const texts = (items: { text: string }[]) => items.map(({ text }) => text);
const twoQueued = ["go", "/queue one", "/queue two"];

test.each<[lines: string[], queue: string[], steers: string[], held: boolean]>([
  [["go"], [], [], false],
  [["go", "more"], [], ["more"], false],
  [["/busy queue", "go", "more"], ["more"], [], false],
  [["go", "/steer left"], [], ["left"], false],
  [[...twoQueued, "/queue edit 1 first"], ["first", "two"], [], false],
  [[...twoQueued, "/queue rm 1"], ["two"], [], false],
  [[...twoQueued, "/queue move 2 1"], ["two", "one"], [], false],
  [[...twoQueued, "/queue clear"], [], [], false],
  [[...twoQueued, "/stop"], ["one", "two"], [], true],
  [[...twoQueued, "/stop", "/queue resume"], ["one", "two"], [], false],
  [["go", "/stop", "next"], ["next"], [], false],
])("the inbox after %j", (lines, queue, steers, held) => {
  const view = afterTyping(...lines).view();
  expect([texts(view.queue), texts(view.steers), view.queueHeld]).toEqual([queue, steers, held]);
});

test.each<[lines: string[], refused: string, why: string]>([
  [[], "/compact", "no messages yet"],
  [["go"], "/snapshot", "Only local nodes"],
  [["go"], "/approve", "No call is waiting"],
  [twoQueued, "/queue rm 3", "positions 1 to 2"],
  [[], "/model nonsense", "PROVIDER/MODEL"],
  [[], "/model unknown/m", "No node can reach"],
  [[], "/permissions forget bash(ls)", "Neither this session"],
  [["go"], "/move c", "c"],
])("after %j, %s is refused", (lines, refused, why) => {
  expect(() => afterTyping(...lines).type(refused)).toThrow(why);
});

test.each<[answer: string, inSession: string[], always: string[]]>([
  ["/approve", [], []],
  ["/approve session", ["bash_in_workspace(ls)"], []],
  ["/approve always", [], ["bash_in_workspace(ls)"]],
  ["/deny", [], []],
])("%s settles the call, and allows what it says", (answer, inSession, always) => {
  const scenario = afterTyping("go");
  scenario.append([{ type: "approval_requested", callId: "c", rules: ["bash(ls)"] }]);
  expect(scenario.view().state).toBe("needs_input");
  scenario.type(answer);
  expect(scenario.view()).toMatchObject({ state: "running", pending: [], settings: { allow: inSession } });
  expect(scenario.rules.map(({ rule }) => rule)).toEqual(always);
});
