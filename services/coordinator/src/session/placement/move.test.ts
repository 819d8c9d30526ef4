import { expect, test } from "vitest";
import { node, Scenario } from "../testing.ts";
import { lineOf } from "./place.ts";

function inDirectoryOnLaptop() {
  const scenario = new Scenario({ workspace: { kind: "fixed", node: "a", dir: "/work" } }, [
    node("a", { kind: "local" }),
    node("b"),
  ]);
  scenario.type("go");
  scenario.finish();
  return scenario;
}

test("a draining node hands over a directory, ahead of the sessions that wait for that node", () => {
  const scenario = inDirectoryOnLaptop();
  scenario.changeNode("a", { draining: true });
  const line = () => lineOf(scenario.stored().session, scenario.begin().fleet);
  const waitingLine = line();
  expect(scenario.type("/move b --yes").message).toBe("Moving to b. Keep a awake until it has moved.");
  expect(scenario.view()).toMatchObject({ state: "running", node: "a", movingTo: "b" });
  expect(line()).not.toBe(waitingLine);
});

test("a move is refused if the only node with the files was removed", () => {
  const scenario = inDirectoryOnLaptop();
  scenario.nodes.shift();
  expect(() => scenario.type("/move b --yes")).toThrow("Its files are only on a, which was removed.");
  expect(scenario.view()).toMatchObject({ state: "idle", workspace: { kind: "fixed" } });
});

test("a move that is given up says why, until the next turn", () => {
  const scenario = new Scenario({ placement: { preferNode: "a" } });
  scenario.type("go");
  scenario.type("/move b");
  scenario.changeNode("b", { draining: true });
  expect(scenario.view()).toMatchObject({
    movingTo: undefined,
    moveProblem: "The session did not move to b. b is draining.",
  });
  scenario.finish();
  scenario.type("again");
  expect(scenario.view().moveProblem).toBeUndefined();
});

test.each([
  [node("a"), []],
  [node("a", {}, { draining: true }), ["a is draining, so the session starts on b."]],
  [node("a", { slots: 0 }), ["a is full, so the session starts on b."]],
])("a session says once if it starts elsewhere than was asked: %#", (preferred, notices) => {
  const scenario = new Scenario({ placement: { preferNode: "a" } }, [preferred, node("b")]);
  scenario.type("go");
  scenario.finish();
  scenario.type("again");
  expect(scenario.log.flatMap((record) => (record.type === "notice" ? record.message : []))).toEqual(notices);
});
