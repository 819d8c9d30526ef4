import { type MarkedExtension, type Token, Tokenizer, type Tokens } from "marked";

export interface MathsToken {
  type: "maths";
  raw: string;
  text: string;
  display: boolean;
}

const closedBlock = /^ {0,3}(?:\$\$((?:(?!\$\$).)+)\$\$|\\\[((?:(?!\\[[\]]).)+)\\\]) *(?:\n|$)/s;
/** As with a code fence, a block that is still being written runs to the end of the text. */
const openBlock = /^ {0,3}(?:\$\$|\\\[) *\n((?:(?!\n\n|\$\$|\\[[\]]).)+)$/s;

/** Pandoc's rule leaves "$5 and $10" as text. A dollar that begins a name, as in `$HOME:$PATH`, closes nothing either. */
const singleDollars = /^\$(?:([a-z])\$(?!\d)|(?!\s)((?:\\.|[^\\$\n`])+?)(?<!\s)\$(?![\w{(@]))/is;
const parentheses = /^\\\(((?:(?!\\\().)+?)\\\)/s;
const inlineDisplay = /^(?:\$\$([^$]+?)\$\$|\\\[((?:(?!\\\[).)+?)\\\])/s;

/** `\[` is also how Markdown escapes a bracket, as in `\[1\]`. */
const looksLikeTex = /^\s|\\[a-z]|[=^+<>]|(?<!\\)_/i;

function read(pattern: RegExp, source: string, display: boolean): MathsToken | undefined {
  const [raw, ...groups] = pattern.exec(source) ?? [];
  const tex = groups.join("");
  if (!raw || (/^ *\\\[(?! *\n)/.test(raw) && !looksLikeTex.test(tex))) return undefined;
  return { type: "maths", raw, text: tex.trim(), display };
}

const readBlock = (source: string): MathsToken | undefined =>
  read(closedBlock, source, true) ?? read(openBlock, source, true);

function readInline(source: string, before: Token[]): MathsToken | undefined {
  if (!/^(\$|\\[([])/.test(source)) return undefined;
  // As in `US$5`, `f\(x\)` and `rows\[i+1\]\[j+1\]`.
  const endsWord = /[\w\]]/.test(before.at(-1)?.raw.at(-1) ?? "");
  if (endsWord && !source.startsWith("$$")) return undefined;
  return read(inlineDisplay, source, true) ?? read(parentheses, source, false) ?? read(singleDollars, source, false);
}

/** Longer than any paragraph or list that leads up to a formula. Without a bound, each block would scan all later ones. */
const lookAheadChars = 3000;

/** Where the first block of maths begins that one of `openers` leads to. A match of a blank line ends the search. */
function blockAt(source: string, openers: RegExp): number | undefined {
  for (const { index, 0: lead } of source.slice(0, lookAheadChars).matchAll(openers)) {
    if (lead === "\n\n") break;
    if (readBlock(source.slice(index + lead.length))) return index + lead.length;
  }
  return undefined;
}

const blockInParagraph = (source: string): number | undefined =>
  blockAt(source, /\n\n|\n(?= {0,3}(?:\$\$|\\\[))|(?=(?:\$\$|\\\[) *\n)/g);

/** marked ends a run of text at these other characters by itself, so nothing beyond them need be searched. */
const dollarInText = (source: string): number | undefined => /^[`~]*[^$\\<![`*~_]*(?=\$)/.exec(source)?.[0].length;

/** TeX between `$`, `$$`, `\(` or `\[`. A block of it ends the text above, or its `=` and `+` lines would be Markdown. */
export const maths: MarkedExtension = {
  extensions: [
    { name: "maths", level: "block", start: blockInParagraph, tokenizer: readBlock },
    { name: "maths", level: "inline", start: dollarInText, tokenizer: readInline },
  ],
  tokenizer: {
    lheading(source): Tokens.Heading | undefined {
      const heading = Tokenizer.prototype.lheading.call(this, source);
      return heading && (blockInParagraph(source) ?? source.length) >= heading.raw.length ? heading : undefined;
    },
    list(source): Tokens.List | undefined {
      if (!this.rules.block.list.test(source)) return undefined;
      return Tokenizer.prototype.list.call(this, source.slice(0, blockAt(source, /\n(?=\$\$|\\\[)/g)));
    },
  },
};
