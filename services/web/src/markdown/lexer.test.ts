import { expect, test } from "vitest";
import { BlockLexer, isOutwardLink } from "./lexer.ts";

const lex = (text: string, streaming: boolean) => new BlockLexer().lex(text, streaming);
const inlineTypes = (text: string, streaming = false) =>
  lex(text, streaming).flatMap((block) => ("tokens" in block ? (block.tokens ?? []) : [block]).map(({ type }) => type));

test.each([
  ["a **bol", ["text", "strong"]],
  ["需要3~5天，花费100~2", ["text"]],
  ["PATH=$HOME/bin:$PA", ["text"]],
  ["**注意：**请先", ["strong", "text"]],
  ["So:\n$$\na\n=\nb", ["text", "maths"]],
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

test.each(["\n", "\r\n"])("a text read as it grows gives the blocks of one read at once, with %j", (newline) => {
  const lines = [
    "# A",
    "",
    "b",
    "",
    "1. c",
    "",
    "2. d",
    "",
    "```",
    "e",
    "",
    "f",
    "```",
    "| g |",
    "|---|",
    "| h |",
    "",
    "i",
  ];
  const text = lines.join(newline);
  const lexer = new BlockLexer();
  for (let end = 0; end <= text.length; end++) {
    expect(lexer.lex(text.slice(0, end), true)).toEqual(lex(text.slice(0, end), true));
  }
  expect(lexer.lex("another", true)).toEqual(lex("another", true));
});
