import fc from "fast-check";
import { expect, test } from "vitest";
import { codeBlock, splitMessage } from "./split.ts";

const split = (text: string, maxChars = 400) => [...splitMessage(text, maxChars)];
const fences = (part: string) => part.match(/^```/gm)?.length ?? 0;

test("leaves a message that fits alone, and makes nothing of a blank one", () => {
  expect(split("x".repeat(400))).toEqual(["x".repeat(400)]);
  expect(split(" \n")).toEqual([]);
});

test("cuts between paragraphs", () => {
  const [a, b] = ["a ".repeat(100).trim(), "b ".repeat(140).trim()];
  expect(split(`${a}\n\n${b}`)).toEqual([a, b]);
});

test("moves a code block whole to the next message where it fits", () => {
  const block = `\`\`\`js\n${"call();\n".repeat(35)}\`\`\``;
  expect(split(`${"a".repeat(120)}\n${block}`)).toEqual(["a".repeat(120), block]);
});

test("never cuts through a character, however it is composed", () => {
  const family = "👨‍👩‍👧";
  for (const part of split(family.repeat(200))) expect(part.replaceAll(family, "")).toBe("");
});

test("no part is too long, leaves a block open or loses text", () => {
  const words = fc.array(fc.constantFrom("word ", "字", "😀", "\n", "\r\n", "\n\n", "x".repeat(300)), {
    maxLength: 60,
  });
  const prose = words.map((parts) => parts.join(""));
  const block = fc.oneof(
    prose,
    prose.map((code) => `\`\`\`py\n${code}\n\`\`\``),
  );
  const content = (text: string) => text.replace(/```(py)?|\s/g, "");
  fc.assert(
    fc.property(fc.array(block), (blocks) => {
      const parts = split(blocks.join("\n"));
      expect(parts.filter((part) => part.length > 400 || fences(part) % 2 || !part.isWellFormed())).toEqual([]);
      expect(content(parts.join(""))).toBe(content(blocks.join("")));
    }),
  );
});

test("a command can't end its own code block, or hide a part of itself", () => {
  expect(codeBlock("a\n```\nb\u202e\r")).toBe("````\na\n```\nb\\u{202e}\\u{d}\n````");
});
