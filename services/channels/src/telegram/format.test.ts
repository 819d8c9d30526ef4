import { expect, test } from "vitest";
import { formatMarkdown } from "./format.ts";

test.each([
  ["😀 **a _b_** `c<d>`", "😀 a b c<d>", ["bold a b", "italic b", "code c<d>"]],
  ["# Title\n\nText & more\\*", "Title\n\nText & more*", ["bold Title"]],
  ["One\n\nTwo\n```sh\nls *\n```\nThree", "One\n\nTwo\nls *\nThree", ["pre ls *"]],
  ["- a\n  - b\n- [x] c\n\n3. d\n4. e", "• a\n  • b\n• [x] c\n\n3. d\n4. e", []],
  ["[a](https://example.com) [b](javascript:x)", "a [b](javascript:x)", ["text_link a"]],
  ["<b>x</b> ![i](https://example.com/i.png)", "<b>x</b> ![i](https://example.com/i.png)", []],
  ["| a |\n|---|\n| 1 |\n\nEnd", "| a |\n|---|\n| 1 |\n\nEnd", ["pre | a |\n|---|\n| 1 |"]],
  ["**open snake_case_name `tick", "**open snake_case_name `tick", []],
  [
    "See [`a.ts` here](https://example.com) [`b`](https://example.com)",
    "See a.ts here b",
    ["text_link a.ts here", "text_link b"],
  ],
  ["**use `x` here**", "use x here", ["bold use ", "code x", "bold  here"]],
])("%j", (markdown, plain, styled) => {
  const { text, entities } = formatMarkdown(markdown);
  expect(text).toBe(plain);
  expect(entities.map(({ type, offset, length }) => `${type} ${text.slice(offset, offset + length)}`)).toEqual(styled);
});
