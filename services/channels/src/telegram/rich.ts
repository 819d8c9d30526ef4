import type { RichBlock, RichText } from "@grammyjs/types";
import { codeBlock, quoted } from "../split.ts";

/** Keeps what changes the meaning: code, addresses and formulas. Styles are dropped. */
function inline(text: RichText = ""): string {
  if (typeof text === "string") return text;
  if (Array.isArray(text)) return text.map((part) => inline(part)).join("");
  switch (text.type) {
    case "code":
      return `\`${inline(text.text)}\``;
    case "strikethrough":
      return `~~${inline(text.text)}~~`;
    case "url":
      return `[${inline(text.text)}](${text.url})`;
    case "mathematical_expression":
      return `$${text.expression}$`;
    case "custom_emoji":
      return text.alternative_text;
    default:
      return "text" in text ? inline(text.text) : "";
  }
}

function block(one: RichBlock): string {
  switch (one.type) {
    case "heading":
      return `${"#".repeat(one.size)} ${inline(one.text)}`;
    case "pre":
      return codeBlock(inline(one.text)).replace(/^`+/, (fence) => fence + (one.language ?? ""));
    case "mathematical_expression":
      return `$$${one.expression}$$`;
    case "list":
      return one.items
        .map(({ value, has_checkbox, is_checked, blocks }) => {
          const box = has_checkbox ? `[${is_checked ? "x" : " "}] ` : "";
          return `${value === undefined ? "-" : `${value}.`} ${box}${richMarkdown(blocks).replaceAll("\n", "\n   ")}`;
        })
        .join("\n");
    case "table":
      return one.cells.map((row) => `| ${row.map(({ text }) => inline(text)).join(" | ")} |`).join("\n");
    case "blockquote":
      return quoted(richMarkdown(one.blocks));
    case "expandable_blockquote":
    case "pullquote":
      return quoted(inline(one.text));
    case "details":
      return `${inline(one.summary)}\n\n${richMarkdown(one.blocks)}`;
    default: {
      const parts = one as { text?: RichText; blocks?: RichBlock[]; caption?: { text: RichText } };
      return [inline(parts.text), richMarkdown(parts.blocks ?? []), inline(parts.caption?.text)]
        .filter(Boolean)
        .join("\n\n");
    }
  }
}

/** The blocks of a `rich_message`, as Markdown. */
export function richMarkdown(blocks: readonly RichBlock[]): string {
  return blocks.map(block).filter(Boolean).join("\n\n");
}

/** Every block, with those inside others. */
export function allBlocks(blocks: readonly RichBlock[]): RichBlock[] {
  return blocks.flatMap((one) => {
    const inner = one.type === "list" ? one.items.flatMap((item) => item.blocks) : "blocks" in one ? one.blocks : [];
    return [one, ...allBlocks(inner)];
  });
}
