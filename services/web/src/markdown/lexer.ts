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

/** Text still to come can join a block to the one before the blank line above it, as the next item of a list does. */
const unsettledBlocks = 3;

/** The last block with its unfinished syntax closed, so that it doesn't flicker while it streams. */
function close(last: Token | undefined): Token[] {
  if (!last) return [];
  if (last.type === "code") return marked.lexer(last.raw.replace(/\n`{1,2}$/, ""));
  // A table shows as bare pipes until the row under its header is whole.
  if (last.type === "paragraph" && /^\|[^\n]*(\n[|:\- ]*)?$/.test(last.raw)) return [];
  return marked.lexer(remend(last.raw, { linkMode: "text-only" }));
}

/** Cuts one text into blocks. While the text grows, only its end is read again, so a long reply costs no more. */
export class BlockLexer {
  #settled = { source: "", blocks: [] as Token[] };

  lex(text: string, streaming: boolean): Token[] {
    if (!streaming) return marked.lexer(text);
    if (!text.startsWith(this.#settled.source)) this.#settled = { source: "", blocks: [] };
    const { source, blocks } = this.#settled;
    const fresh = marked.lexer(text.slice(source.length));
    const settling = fresh.slice(0, -unsettledBlocks);
    this.#settled = { source: source + settling.map(({ raw }) => raw).join(""), blocks: [...blocks, ...settling] };
    return [...blocks, ...fresh.slice(0, -1), ...close(fresh.at(-1))];
  }
}

/** Any other address, such as a script or a path on this host, is shown as text. */
export function isOutwardLink(href: string): boolean {
  return /^(https?:\/\/|mailto:)/i.test(href);
}
