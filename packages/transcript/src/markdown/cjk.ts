// CommonMark finds the ends of emphasis and of bare URLs by the spaces around them. Chinese and Japanese have none.
import { type MarkedExtension, Tokenizer, type Tokens } from "marked";

const letter = String.raw`[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Hangul}]`;
const punctuation = String.raw`[\u3001-\u3004\u3008-\u3020\uff01-\uff0f\uff1a-\uff20\uff3b-\uff40\uff5b-\uff65—…‘’“”]`;
const hasCjk = new RegExp(`${letter}|${punctuation}`, "u");

/** A path may be in Chinese, as in `/wiki/中文`, but then it doesn't begin in the middle of a word. */
const afterUrl = new RegExp(String.raw`\s|${punctuation}|(?<=\w)${letter}`, "u");

const paired = /^(?:\*\*(?!\s)([^*\n]+)(?<![\s\\])\*\*(?!\*)|~~(?!\s)([^~\n]+)(?<![\s\\])~~)/;

export const cjk: MarkedExtension = {
  extensions: [
    {
      name: "cjkEmphasis",
      level: "inline",
      tokenizer(source, before): Tokens.Strong | Tokens.Del | undefined {
        const [raw, strong, struck] = paired.exec(source) ?? [];
        const text = strong ?? struck;
        if (!raw || !text) return undefined;
        const beside = [before.at(-1)?.raw.at(-1), text.at(0), text.at(-1), source[raw.length]].join("");
        if (!hasCjk.test(beside)) return undefined;
        return { type: strong ? "strong" : "del", raw, text, tokens: this.lexer.inlineTokens(text) };
      },
    },
  ],
  tokenizer: {
    url(source): Tokens.Link | undefined | false {
      if (!/^(https?:\/\/|www\.)/i.test(source)) return false;
      return Tokenizer.prototype.url.call(this, source.slice(0, afterUrl.exec(source)?.index));
    },
  },
};
