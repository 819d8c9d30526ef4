import { limits } from "@baton/protocol";
import { createMarked } from "@baton/transcript/markdown";
import stringWidth from "fast-string-width";
import { Lexer, type MarkedToken, type Token, type Tokens } from "marked";
import { highlight } from "./highlight.ts";
import { accent, fold, hang, pad, plain, style, wrap } from "./text.ts";

const marked = createMarked();

function inline(tokens: readonly Token[] = []): string {
  return (tokens as MarkedToken[]).map(span).join("");
}

/** Text is made safe again here, since the lexer may have decoded an entity into a control code. */
function span(token: MarkedToken): string {
  switch (token.type) {
    case "strong":
      return style.bold(inline(token.tokens));
    case "em":
      return style.italic(inline(token.tokens));
    case "del":
      return style.level > 0 ? style.strikethrough(inline(token.tokens)) : plain(token.raw);
    case "codespan":
      return style.level > 0 ? accent(plain(token.text)) : plain(token.raw);
    case "br":
      return "\n";
    case "link":
    case "image": {
      const label = style.underline(inline(token.tokens));
      return token.text === token.href ? label : `${label} ${style.dim(`(${plain(token.href)})`)}`;
    }
    case "text":
      return token.tokens ? inline(token.tokens) : plain(token.text);
    case "escape":
      return plain(token.text);
    default:
      return plain(token.raw);
  }
}

function list({ items, ordered, start, loose }: Tokens.List, width: number): string[] {
  return items.flatMap(({ task, checked, tokens }, index) => {
    const mark = task ? `[${checked ? "x" : " "}] ` : ordered ? `${Number(start) + index}. ` : "• ";
    const lines = hang(mark, blocks(tokens, width - mark.length, loose));
    return loose && index > 0 ? ["", ...lines] : lines;
  });
}

const narrowestColumn = 8;

function table({ header, rows, align }: Tokens.Table, width: number): string[] {
  const titles = header.map((cell) => style.bold(inline(cell.tokens)));
  const body = rows.map((row) => row.map((cell) => inline(cell.tokens)));
  const natural = titles.map((title, at) =>
    Math.max(...[title, ...body.map((row) => row[at] ?? "")].map((cell) => stringWidth(cell))),
  );
  const fits = (cap: number): boolean => natural.reduce((sum, one) => sum + Math.min(one, cap) + 3, -3) <= width;
  let cap = width;
  while (cap >= narrowestColumn && !fits(cap)) cap--;
  if (cap < narrowestColumn) {
    // Too many columns for this window: each row becomes a record.
    const records = body.map((row) => row.flatMap((cell, at) => wrap(`${titles[at]}: ${cell}`, width)));
    return records.flatMap((lines, index) => (index > 0 ? ["", ...lines] : lines));
  }
  const widths = natural.map((one) => Math.min(one, cap));
  const aligned = (text: string, at: number): string => {
    const spare = Math.max(0, (widths[at] ?? 0) - stringWidth(text));
    const before = align[at] === "right" ? spare : align[at] === "center" ? spare >> 1 : 0;
    return pad(" ".repeat(before) + text, widths[at] ?? 0);
  };
  const rowLines = (row: string[]): string[] => {
    const cells = row.map((cell, at) => wrap(cell, widths[at] ?? 0));
    return Array.from({ length: Math.max(...cells.map((cell) => cell.length)) }, (_, line) =>
      cells
        .map((cell, at) => aligned(cell[line] ?? "", at))
        .join(style.dim(" │ "))
        .trimEnd(),
    );
  };
  return [...rowLines(titles), style.dim(widths.map((one) => "─".repeat(one)).join("─┼─")), ...body.flatMap(rowLines)];
}

function block(token: MarkedToken, width: number): string[] {
  switch (token.type) {
    case "space":
    case "def":
    case "checkbox":
      return [];
    case "heading":
      return wrap(style.level > 0 ? accent.bold(inline(token.tokens)) : token.raw.trim(), width);
    case "code":
      return fold(highlight(token.text, token.lang?.split(/\s/)[0] ?? ""), width - 2).map((line) => `  ${line}`);
    case "blockquote":
      return blocks(token.tokens, width - 2).map((line) => style.dim("│ ") + line);
    case "list":
      return list(token, width);
    case "table":
      return table(token, width);
    case "hr":
      return [style.dim("─".repeat(Math.max(1, Math.min(width, 40))))];
    case "paragraph":
      return wrap(inline(token.tokens.filter(({ type }) => type !== "checkbox")), width);
    default:
      return wrap(span(token).trimEnd(), width);
  }
}

function blocks(tokens: readonly Token[], width: number, spaced = true): string[] {
  const parts = (tokens as MarkedToken[]).map((token) => block(token, width)).filter((lines) => lines.length > 0);
  return parts.flatMap((lines, index) => (spaced && index > 0 ? ["", ...lines] : lines));
}

/** Undefined for text that is too long to lay out, or nested so deeply that the stack overflows. */
function ifTame<Result>(text: string, read: () => Result): Result | undefined {
  try {
    return text.length <= limits.chat.markdownChars ? read() : undefined;
  } catch (error) {
    if (error instanceof RangeError) return undefined;
    throw error;
  }
}

export function renderMarkdown(source: string, width: number): string[] {
  const text = plain(source);
  return ifTame(text, () => blocks(marked.lexer(text), width)) ?? fold(text, width);
}

/** Where the last block begins. What is added to the text can't change how the part before it looks. */
export function settledLength(text: string): number {
  const open = ifTame(text, () => new Lexer(marked.defaults).blockTokens(text))?.findLast(
    ({ type }) => type !== "space",
  );
  return open ? Math.max(0, text.lastIndexOf(open.raw.trimEnd())) : 0;
}

/** As much of an open block as a screen can show, after the first lines, which say that it is code or a table. */
export function endOf(block: string, rows: number, columns: number): string {
  const lines = block.split("\n");
  const kept = lines.length > 2 * rows + 2 ? [...lines.slice(0, 2), ...lines.slice(-2 * rows)] : lines;
  const screenful = rows * columns;
  return kept.map((line) => line.slice(Math.max(0, Math.floor(line.length / screenful) - 1) * screenful)).join("\n");
}
