import { StringDecoder } from "node:string_decoder";
import { limits } from "@baton/protocol";

/** The start of `text` that fits in `maxBytes`, with no character cut in half. */
export function firstBytes(text: string, maxBytes: number): string {
  return new StringDecoder().write(Buffer.from(text.slice(0, maxBytes)).subarray(0, maxBytes));
}

export function clip(text: string, maxBytes: number = limits.toolOutputBytes): string {
  const kept = firstBytes(text, maxBytes);
  return kept.length === text.length ? text : `${kept}\n[Cut after ${maxBytes} bytes.]`;
}

/** Collects the lines of a result up to the limits on its size. */
export class Listing {
  readonly lines: string[] = [];
  isCut = false;
  #bytes = 0;

  /** Returns false once there is no room. */
  add(line: string): boolean {
    this.#bytes += Buffer.byteLength(line) + 1;
    this.isCut ||= this.#bytes > limits.toolOutputBytes || this.lines.length === limits.maxListedItems;
    if (!this.isCut) this.lines.push(line);
    return !this.isCut;
  }

  render(ifEmpty: string, ifCut: string): string {
    if (this.isCut) return [...this.lines, `[Only ${this.lines.length} are shown. ${ifCut}]`].join("\n");
    return this.lines.join("\n") || ifEmpty;
  }
}
