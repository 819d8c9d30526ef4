import type { Token } from "marked";
import { expect, test } from "vitest";
import { createMarked } from "./index.ts";

/** Text stands as it is, and anything else as `type(content)`. */
function outline(tokens: Token[]): string {
  const parts = tokens.map((token) => {
    const inner = "tokens" in token ? token.tokens : "items" in token ? token.items : undefined;
    const content = inner ? outline(inner) : "text" in token ? token.text : "";
    return ["paragraph", "text", "escape", "space"].includes(token.type) ? content : `${token.type}(${content})`;
  });
  return parts.join("");
}

const read = (text: string) => outline(createMarked().lexer(text));

test.each([
  "需要3~5天，花费100~200元",
  "from ~5 to 10~ or so",
  "PATH=$HOME/bin:$PATH",
  // biome-ignore lint/suspicious/noTemplateCurlyInString: it is a shell's
  "cp ${A}/${B} $(a)$(b)",
  "$5 and $10, from $5-$10, US$5 or 6$",
  "^foo$|^bar$",
  "2 ** 3 等于 2 ** 3",
])("%j is plain text", (text) => {
  expect(read(text)).toBe(text);
});

test.each([
  ["~~old 3~5~~ new", "del(old 3~5) new"],
  ["**注意：**请先备份", "strong(注意：)请先备份"],
  ["点击**“保存”**按钮，**`rm`**会~~（删除）~~它", "点击strong(“保存”)按钮，strong(codespan(rm))会del(（删除）)它"],
  ["**Note:**not bold", "**Note:**not bold"],
  ["见https://example.com/a，然后重启。", "见link(https://example.com/a)，然后重启。"],
  [
    "（https://example.com）或https://example.com/docs了解",
    "（link(https://example.com)）或link(https://example.com/docs)了解",
  ],
  ["https://example.com/wiki/中文。", "link(https://example.com/wiki/中文)。"],
  ["mail a@example.com.", "mail link(a@example.com)."],
  ["array\\[0\\], rows\\[i+1\\]\\[j+1\\], see \\[1\\] and f\\(x\\)", "array[0], rows[i+1][j+1], see [1] and f(x)"],
  ["\\[1\\]", "[1]"],
  ["the $n$th of $x^2$，即$a_1$和", "the maths(n)th of maths(x^2)，即maths(a_1)和"],
  ["so \\(a_1 * b_1 * c\\) and \\[x^2\\]", "so maths(a_1 * b_1 * c) and maths(x^2)"],
  ["$HOME and `$PATH`", "$HOME and codespan($PATH)"],
  ["$$\na\n\nb\n$$", "maths(a\n\nb)"],
  ["\\[ a \\]", "maths(a)"],
  ["So:\n$$\na\n=\nb\n+ c\n$$\nDone", "So:maths(a\n=\nb\n+ c)Done"],
  ["So: \\[\na\n- b\n\\]", "So: maths(a\n- b)"],
  ["So:\n$$\na\n=\nb", "So:maths(a\n=\nb)"],
  ["1. So:\n$$\na\n+ b\n$$", "list(list_item(So:))maths(a\n+ b)"],
  ["- So:\n  $$\n  a\n  =\n  + b\n  $$\n- c", "list(list_item(So:maths(a\n=\n+ b))list_item(c))"],
  ["Title\n=\n$$a$$", "heading(Title)maths(a)"],
  ["So:\n```\n$$\na\n$$\n```", "So:code($$\na\n$$)"],
])("%j reads as %j", (text, expected) => {
  expect(read(text)).toBe(expected);
});
