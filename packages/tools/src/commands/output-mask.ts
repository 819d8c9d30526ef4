// biome-ignore-all lint/suspicious/noControlCharactersInRegex: this file removes them.
import { StringDecoder } from "node:string_decoder";
import type { Mask, MaskStream } from "@baton/protocol";

/** grep follows each colour with an erase to the end of the line. */
const colour = /\x1b\[[\d;]*m(?:\x1b\[K)?/g;
const unfinishedColour = /(?:\x1b\[[\d;]{0,64}m)?(?:\x1b(?:\[[\d;]{0,64})?)?$/;
const unfinishedChars = 2 * 67;

/** Masks a command's output. Colours go first, since one inside a value would keep it from being found. */
export class OutputMask {
  readonly #decoder = new StringDecoder();
  readonly #stream: MaskStream;
  #unfinished = "";

  constructor(mask: Mask) {
    this.#stream = mask.stream();
  }

  write(chunk: Buffer): Buffer {
    const text = this.#unfinished + this.#decoder.write(chunk);
    this.#unfinished = unfinishedColour.exec(text.slice(-unfinishedChars))?.[0] ?? "";
    return Buffer.from(this.#stream.write(text.slice(0, text.length - this.#unfinished.length).replace(colour, "")));
  }

  end(): Buffer {
    return Buffer.from(this.#stream.write(this.#decoder.end()) + this.#stream.end());
  }
}
