import fc from "fast-check";
import { expect, test } from "vitest";
import { Mask } from "./mask.ts";

function maskOf(secrets: Record<string, string>) {
  const mask = new Mask();
  for (const [name, value] of Object.entries(secrets)) mask.add(name, value);
  return mask;
}

test.each([
  ["every occurrence", { A: "hunter2" }, "hunter2 or hunter2.", "[secret A] or [secret A]."],
  ["the longer of two that start alike", { A: "token", B: "token-long" }, "token-long token", "[secret B] [secret A]"],
  ["two that overlap", { A: "abcdef", B: "defghi" }, "abcdefghi", "[secret A][secret B]"],
  ["a value that looks like a pattern", { A: "a.*$&(" }, "ab a.*$&(", "ab [secret A]"],
  ["a value in JSON", { A: 'pa"ss\\word' }, '{"a":"pa\\"ss\\\\word"}', '{"a":"[secret A]"}'],
  ["a value whose spaces were trimmed", { A: " padded\n" }, "<padded>", "<[secret A]>"],
  ["many lines at once", { A: "first line\n}\nlast line" }, "first line\n}\nlast line\n", "[secret A]\n"],
  ["each long line alone", { A: "first line\n}\nlast line" }, "1:first line\r\n2:}", "1:[secret A]\r\n2:}"],
])("it hides %s", (_, secrets, text, masked) => {
  expect(maskOf(secrets).apply(text)).toBe(masked);
});

test("a stream gives the same text however it is cut, and no value is left in it", () => {
  const word = (minLength: number, maxLength: number) =>
    fc.string({ unit: fc.constantFrom("x", "y"), minLength, maxLength });
  fc.assert(
    fc.property(word(4, 6), word(4, 9), fc.array(word(0, 7), { maxLength: 12 }), (A, B, parts) => {
      const mask = maskOf({ A, B });
      const stream = mask.stream();
      const streamed = parts.map((part) => stream.write(part)).join("") + stream.end();
      expect(streamed).toBe(mask.apply(parts.join("")));
      for (const value of [A, B]) expect(streamed).not.toContain(value);
    }),
    { numRuns: 1000 },
  );
});

test("a stream holds back only what may begin a value", () => {
  const stream = maskOf({ A: "hunter2" }).stream();
  expect(["a hunt", "ing dog\n", "hun", "ter2"].map(stream.write)).toEqual(["a ", "hunting dog\n", "", "[secret A]"]);
});
