import { Marked, type MarkedExtension } from "marked";
import { cjk } from "./cjk.ts";
import { maths } from "./maths.ts";

export type { MathsToken } from "./maths.ts";

/** One tilde means "about" or a range, as in `3~5`. Returning false leaves two to marked. */
const doubleTildes: MarkedExtension = {
  tokenizer: { del: (source) => (source.startsWith("~~") ? false : undefined) },
};

/** Markdown as models write it. Every client reads replies with this, so that all show the same text. */
export function createMarked({ breaks = false } = {}): Marked {
  return new Marked({ breaks }, maths, cjk, doubleTildes);
}
