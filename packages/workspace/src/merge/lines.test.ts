import fc from "fast-check";
import { expect, test } from "vitest";
import { mergeLines } from "./lines.ts";

const merge = async (...[base, ours, theirs]: string[]) =>
  (await mergeLines(Buffer.from(base, "latin1"), Buffer.from(ours, "latin1"), Buffer.from(theirs, "latin1")))?.toString(
    "latin1",
  );

test.each([
  ["distant lines", "a\nb\nc\n", "A\nb\nc\n", "a\nb\nC\n", "A\nb\nC\n"],
  ["a change that both made", "a\nb\nc\n", "A\nb\nc\n", "A\nb\nC\n", "A\nb\nC\n"],
  ["a removal and an addition", "a\nb\nc\n", "b\nc\n", "a\nb\nc\nd", "b\nc\nd"],
  ["CRLF and Latin-1", "é\r\nb\r\nc", "è\r\nb\r\nc", "é\r\nb\r\nç", "è\r\nb\r\nç"],
  ["the same line", "a\n", "b\n", "c\n", undefined],
  ["adjacent lines", "a\nb\n", "A\nb\n", "a\nB\n", undefined],
  ["additions at one place", "a\n", "a\nb\n", "a\nc\n", undefined],
  ["binary content", "a\n\0\nc\n", "A\n\0\nc\n", "a\n\0\nC\n", undefined],
])("%s", async (_, base, ours, theirs, expected) => {
  expect(await merge(base, ours, theirs)).toBe(expected);
});

const text = (letters: string) =>
  fc.array(fc.constantFrom(...letters), { maxLength: 6 }).map((items) => items.map((item) => `${item}\n`).join(""));

test("edits to separate parts always merge", async () => {
  const [top, bottom] = [text("abc"), text("xyz")];
  await fc.assert(
    fc.asyncProperty(top, top, bottom, bottom, async (a, newA, b, newB) => {
      const join = (first: string, second: string) => `${first}--\n${second}`;
      expect(await merge(join(a, b), join(newA, b), join(a, newB))).toBe(join(newA, newB));
    }),
  );
});

test("merging again changes nothing, however the lines repeat", async () => {
  await fc.assert(
    fc.asyncProperty(text("ab"), text("ab"), text("ab"), async (base, ours, theirs) => {
      const merged = await merge(base, ours, theirs);
      if (merged !== undefined) expect(await merge(base, merged, theirs)).toBe(merged);
    }),
    { numRuns: 300 },
  );
});
