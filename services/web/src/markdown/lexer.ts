import { createMarked } from "@baton/transcript/markdown";
import type { Token } from "marked";
import remend from "remend";

const marked = createMarked({ breaks: true });

/** Text still to come can join a block to the one before the blank line above it, as the next item of a list does. */
const unsettledBlocks = 3;

/** The last block with its unfinished syntax closed, so that it doesn't flicker while it streams. */
function close(last: Token | undefined): Token[] {
  if (!last) return [];
  if (last.type === "maths") return [last];
  if (last.type === "code") return marked.lexer(last.raw.replace(/\n`{1,2}$/, ""));
  // A table shows as bare pipes until the row under its header is whole.
  if (last.type === "paragraph" && /^\|[^\n]*(\n[|:\- ]*)?$/.test(last.raw)) return [];
  return marked.lexer(remend(last.raw, { linkMode: "text-only", singleTilde: false }));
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
