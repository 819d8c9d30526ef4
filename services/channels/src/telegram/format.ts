import { createMarked } from "@baton/transcript/markdown";
import type { MessageEntity } from "@grammyjs/types";
import type { MarkedToken, Token } from "marked";

type Style = MessageEntity extends infer Entity
  ? Entity extends unknown
    ? Omit<Entity, "offset" | "length">
    : never
  : never;

const marked = createMarked();

const styles = { strong: "bold", heading: "bold", em: "italic", del: "strikethrough" } as const;

/** Turns Markdown into text with entities. Unlike with `parse_mode`, there is then nothing for Telegram to misparse. */
export function formatMarkdown(markdown: string): { text: string; entities: MessageEntity[] } {
  let text = "";
  const entities: MessageEntity[] = [];

  function styled(style: Style, content: string | Token[], indent: string): void {
    const [offset, earlier] = [text.length, entities.length];
    write(content, indent);
    // Telegram allows no code inside another entity. A link matters more than code, and other styles go around it.
    if (style.type === "text_link") entities.push(...entities.splice(earlier).filter(({ type }) => type !== "code"));
    let from = offset;
    for (const code of [
      ...entities.slice(earlier).filter(({ type }) => type === "code"),
      { offset: text.length, length: 0 },
    ]) {
      if (code.offset > from) entities.push({ ...style, offset: from, length: code.offset - from });
      from = code.offset + code.length;
    }
  }

  function write(content: string | Token[], indent: string): void {
    if (typeof content === "string") text += content;
    else for (const token of content) writeToken(token as MarkedToken, indent);
  }

  function startLine(): void {
    if (text && !text.endsWith("\n")) text += "\n";
  }

  function writeToken(token: MarkedToken, indent: string): void {
    switch (token.type) {
      case "heading":
      case "strong":
      case "em":
      case "del":
        styled({ type: styles[token.type] }, token.tokens, indent);
        break;
      case "codespan":
        styled({ type: "code" }, token.text, indent);
        break;
      case "code":
        startLine();
        styled({ type: "pre", language: token.lang?.split(/\s/)[0] || undefined }, token.text, indent);
        break;
      case "table":
        styled({ type: "pre" }, token.raw.trimEnd(), indent);
        break;
      case "link":
        if (/^https?:\/\//.test(token.href)) styled({ type: "text_link", url: token.href }, token.tokens, indent);
        else text += token.raw;
        break;
      case "list":
        for (const [index, item] of token.items.entries()) {
          startLine();
          text += `${indent}${token.ordered ? `${Number(token.start) + index}.` : "•"} `;
          write(item.tokens, `${indent}  `);
        }
        break;
      case "blockquote":
        text += "▎";
        write(token.tokens, indent);
        break;
      case "paragraph":
      case "text":
      case "escape":
        write(("tokens" in token && token.tokens) || token.text, indent);
        break;
      default:
        text += token.raw;
        return;
    }
    // A block's own line ends are in no token of its content.
    if (token.type !== "text" && !text.endsWith("\n")) text += token.raw.slice(token.raw.trimEnd().length);
  }

  write(marked.lexer(markdown), "");
  return { text, entities: entities.sort((a, b) => a.offset - b.offset || b.length - a.length) };
}
