import { expect, test } from "vitest";
import { isOutwardLink, lex } from "./lexer.ts";

const inlineTypes = (text: string, streaming = false) =>
  lex(text, streaming).flatMap((block) => ("tokens" in block ? (block.tokens ?? []) : [block]).map(({ type }) => type));

test.each([
  ["$x^2$", ["maths"]],
  ["so \\(a_1 * b_1 * c\\) holds", ["text", "maths", "text"]],
  ["$$\na\n\nb\n$$", ["maths"]],
  ["\\[ a \\]", ["maths"]],
  ["$5 and $10", ["text"]],
  ["from $5-$10", ["text"]],
  ["$HOME and `$PATH`", ["text", "codespan"]],
])("finds the maths in %j", (text, types) => {
  expect(inlineTypes(text)).toEqual(types);
});

test.each([
  ["a **bol", ["text", "strong"]],
  ["a `cod", ["text", "codespan"]],
  ["a [link](https://exa", ["text"]],
  ["| a | b |\n|--", []],
  ["```js\nlet a = 2 ** b", ["code"]],
])("closes the unfinished %j", (text, types) => {
  expect(inlineTypes(text, true)).toEqual(types);
});

test.each([
  ["https://example.com", true],
  ["mailto:a@example.com", true],
  ["javascript:void 0", false],
  [" JavaScript:void 0", false],
  ["data:text/html,x", false],
  ["/logout", false],
])("%j may be followed: %s", (href, outward) => {
  expect(isOutwardLink(href)).toBe(outward);
});
