import { expect, test } from "vitest";
import { completionsFor, isHalfTyped } from "./completions.ts";

test.each([
  ["/st", ["/steer ", "/stop"], true],
  ["/STOP", ["/stop"], false],
  ["/busy", ["/busy "], false],
  ["/busy q", ["/busy queue"], true],
  ["/approve ", ["/approve session", "/approve always"], false],
  ["/move b", ["/move Build-1"], true],
  ["/queue list", ["/queue list"], false],
])("completes %j", (typed, texts, halfTyped) => {
  const completions = completionsFor(typed, ["Build-1", "laptop"]);
  expect(completions.map(({ text }) => text)).toEqual(texts);
  expect(isHalfTyped(typed, completions)).toBe(halfTyped);
});

test.each(["hello", "/etc/hosts", "/queue clear the logs", ""])("offers nothing for %j", (typed) => {
  expect(completionsFor(typed, [])).toEqual([]);
});
