import { expect, test } from "vitest";
import { didYouMean } from "./nearest.ts";

test.each([
  ["sesion", " Did you mean session?"],
  ["Stpo", " Did you mean stop?"],
  ["sess", " Did you mean session?"],
  ["notify", ""],
  ["ls", ""],
  ["", ""],
])("the suggestion for %j", (word, expected) => {
  expect(didYouMean(word, ["join", "session", "stop", "up"])).toBe(expected);
});
