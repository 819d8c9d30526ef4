import { Marked, type Token, type TokenizerExtension } from "marked";
import remend from "remend";

/** Pandoc's rule for single dollars, which leaves "$5 and $10" as text. */
const inlineMaths = /^(?:\$\$([^$]+?)\$\$|\\\[(.+?)\\\]|\\\((.+?)\\\)|\$(?!\s)((?:\\.|[^\\$\n`])+?)(?<!\s)\$(?!\d))/s;
const blockMaths = /^ {0,3}(?:\$\$((?:(?!\$\$).)+)\$\$|\\\[((?:(?!\\\]).)+)\\\]) *(?:\n|$)/s;

function maths(level: "block" | "inline", pattern: RegExp): TokenizerExtension {
  return {
    name: "maths",
    level,
    start: level === "inline" ? (source): number => source.search(/\$|\\[([]/) : undefined,
    tokenizer(source): Token | undefined {
      const [raw, ...groups] = pattern.exec(source) ?? [];
      if (!raw) return undefined;
      return { type: "maths", raw, text: groups.join("").trim(), display: Boolean(groups[0] ?? groups[1]) };
    },
  };
}

const marked = new Marked({ breaks: true, extensions: [maths("block", blockMaths), maths("inline", inlineMaths)] });

/** While `streaming`, the last block is closed as its author is about to, so that it doesn't flicker. */
export function lex(text: string, streaming: boolean): Token[] {
  const blocks: Token[] = marked.lexer(text);
  const last = blocks.at(-1);
  if (!streaming || !last || last.type === "code") return blocks;
  // A table shows as bare pipes until the row under its header is whole.
  if (last.type === "paragraph" && /^\|[^\n]*(\n[|:\- ]*)?$/.test(last.raw)) return blocks.slice(0, -1);
  return [...blocks.slice(0, -1), ...marked.lexer(remend(last.raw, { linkMode: "text-only" }))];
}

/** Any other address, such as a script or a path on this host, is shown as text. */
export function isOutwardLink(href: string): boolean {
  return /^(https?:\/\/|mailto:)/i.test(href);
}
