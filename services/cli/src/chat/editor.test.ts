import { appendFileSync, mkdtempSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { edit } from "./editor.ts";
import { InputHistory } from "./history.ts";
import { inputFrame } from "./view/input.ts";

const draftAt = (marked: string) => ({ text: marked.replace("|", ""), cursor: marked.indexOf("|") });

test.each([
  ["a👨‍👩‍👧|b", "backspace", "a|b"],
  ["a|s\u0326b", "delete", "a|b"],
  ["🇷🇴🇨🇳|", "left", "🇷🇴|🇨🇳"],
  ["|a", "backspace", "|a"],
  ["a|", "right", "a|"],
  ["one două  |x", "ctrl+w", "one |x"],
  ["a| one two", "alt+f", "a one| two"],
  ["one\ntw|o", "ctrl+u", "one\n|o"],
  ["o|ne\ntwo", "ctrl+k", "o|\ntwo"],
  ["中文字\nabcd|e", "up", "中文|字\nabcde"],
  ["abcd|e\nx\nlong", "down", "abcde\nx|\nlong"],
  ["\n|a", "up", "|\na"],
  ["a|b", "newline", "a\n|b"],
  ["a|b", "f5", "a|b"],
])("%j after %s is %j", (before, name, after) => {
  expect(edit(draftAt(before), { name, text: "" })).toEqual(draftAt(after));
});

test("a wide character moves to the next row whole, and the cursor with it", () => {
  expect(inputFrame(draftAt("a中文|字"), "", { columns: 6, rows: 5 })).toEqual({
    lines: ["› a中", "  文字"],
    cursor: { row: 1, column: 4 },
  });
});

test("a long text shows the rows at its cursor", () => {
  const { lines, cursor } = inputFrame(draftAt(`${"line\n".repeat(100_000)}end|`), "", { columns: 20, rows: 2 });
  expect({ lines, cursor }).toEqual({ lines: ["⋮ line", "  end"], cursor: { row: 1, column: 5 } });
});

test("history is private, survives a damaged line, and gives back the unsent text", () => {
  const directory = mkdtempSync(join(tmpdir(), "baton-history-"));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  const file = join(directory, "history");
  new InputHistory(file).add("two\nlines");
  appendFileSync(file, '"cut sho\n');
  const history = new InputHistory(file);
  expect([history.step(1, "unsent"), history.step(-1, "two\nlines")]).toEqual(["two\nlines", "unsent"]);
  expect(statSync(file).mode & 0o777).toBe(0o600);
});
