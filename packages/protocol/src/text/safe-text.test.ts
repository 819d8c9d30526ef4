import { expect, test } from "vitest";
import { safeJson, safeLine, safeText } from "./safe-text.ts";

test.each([
  ["plain\ttext\r\né 你好 👩‍💻", "plain\ttext\né 你好 👩‍💻"],
  ["\u001b[1;31mred\u001b[0m", "red"],
  ["ls\u001b]0;; rm x\u0007", "ls␛]0;; rm x␇"],
  ["rm x\rls  ", "rm x␍ls  "],
  ["\u001b\u001b[m[2J", "␛[2J"],
  ["\u009b2J\u202e", "\\u009b2J\\u202e"],
])("%j is shown as %j", (text, shown) => {
  expect(safeText(text)).toBe(shown);
});

test("a line is cut between characters", () => {
  expect(safeLine(" a\n b 😀😀😀", 6)).toBe("a b 😀…");
});

test("JSON keeps its value", () => {
  const json = safeJson({ text: "\u001b\u009b\n" });
  expect([json, JSON.parse(json)]).toEqual(['{"text":"\\u001b\\u009b\\n"}', { text: "\u001b\u009b\n" }]);
});
