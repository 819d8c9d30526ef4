import type { Event } from "@baton/protocol";
import { Transcript } from "@baton/transcript";
import fc from "fast-check";
import stringWidth from "fast-string-width";
import { expect, test } from "vitest";
import { Scrollback } from "./scrollback.ts";
import { renderMarkdown } from "./view/markdown.ts";

const size = { columns: 30, rows: 6 };
const blocks = [
  "# Title",
  "Some **words** that go on past the margin of the window.",
  "```js\nconst a = 1;\n\nconst b = 2;\n```",
  "| a | b |\n|---|--:|\n| 中文 | 1 |\n| longer | 22 |",
  "> quoted\n> twice",
  "1. one\n2. two\n\nAfter the list.",
];

function follow(events: object[]) {
  const transcript = new Transcript();
  const scrollback = new Scrollback(transcript);
  return events.map((event) => {
    transcript.apply({ seq: 0, ...event } as Event);
    return scrollback.takeFinished(size);
  });
}

test("however a reply is cut into deltas, it is printed once, as if it had come whole", () => {
  const replies = fc.array(fc.constantFrom(...blocks), { minLength: 1, maxLength: 8 });
  fc.assert(
    fc.property(replies, fc.integer({ min: 1, max: 40 }), (parts, step) => {
      const text = parts.join("\n\n");
      const deltas = Array.from({ length: Math.ceil(text.length / step) }, (_, index) => ({
        type: "text_delta",
        offset: index * step,
        text: text.slice(index * step, (index + 1) * step),
      }));
      const record = { type: "assistant_message", seq: 1, text, thinking: "" };
      expect(follow([...deltas, record]).flat()).toEqual(follow([record]).flat());
    }),
  );
});

test("a long reply reaches the scrollback early, and a retry says that it no longer counts", () => {
  const [early, retry] = follow([
    { type: "text_delta", offset: 0, text: blocks.join("\n\n") },
    { type: "retry", seq: 1, message: "Busy.", delayMs: 1 },
  ]);
  expect(early).toContain("  # Title");
  expect(retry?.join(" ")).toMatch(/discarded.*Busy/);
});

test("a table is aligned by width, and becomes records where it can't fit", () => {
  expect(renderMarkdown(blocks[3] as string, 20)).toEqual(["a      │  b", "───────┼───", "中文   │  1", "longer │ 22"]);
  expect(renderMarkdown(blocks[3] as string, 10)).toEqual(["a: 中文", "b: 1", "", "a: longer", "b: 22"]);
});

test.each([20, 41])("no line is wider than %i columns", (width) => {
  const lines = renderMarkdown(`${blocks.join("\n\n")}\n\n${"汉字".repeat(50)} ${"x".repeat(90)}`, width);
  expect(Math.max(...lines.map((line) => stringWidth(line)))).toBeLessThanOrEqual(width);
});

test.each(["\x1b[2J", "&#27;[2J", "[a](http://x/&#27;[2J)", "`\x1b]0;t\x07`", "```\n\x9b2J\n```", "<b\x1b>"])(
  "%j sends no control code",
  (text) => expect(renderMarkdown(text, 40).join("")).not.toMatch(/\p{Cc}/u),
);

test.each(["> ", "- "])("nesting %j without end is shown as text", (mark) => {
  expect(renderMarkdown(`${mark.repeat(20_000)}end`, 40).join("")).toContain("end");
});
