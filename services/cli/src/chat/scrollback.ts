import { limits } from "@baton/protocol";
import { senderToShow, type Transcript, type TranscriptItem } from "@baton/transcript";
import type { Size } from "./terminal/screen.ts";
import { openCall } from "./view/calls.ts";
import { aside, itemLines, reply, spaced, thinking } from "./view/items.ts";
import { endOf, settledLength } from "./view/markdown.ts";
import { plain } from "./view/text.ts";

/** Divides a transcript into what is printed, once, and what is still changing. */
export class Scrollback {
  readonly #transcript: Transcript;
  /** The first item that is not printed yet. */
  #next: number;
  /** The array that `#next` is an index into. */
  #items: readonly TranscriptItem[];
  /** The start of the reply being written, printed early because it outgrew the screen. */
  #early = "";
  #draft = { key: "", source: "", settled: "", lines: [] as string[] };
  #expanded = { head: 0, index: 0 };
  #afterOneLineCall = false;
  readonly skipped: number;

  constructor(transcript: Transcript) {
    const { items } = transcript;
    const open = items.findIndex((item) => item.type === "call" && !item.result);
    this.skipped = Math.max(0, (open < 0 ? items.length : open) - limits.chat.openingItems);
    this.#next = this.skipped;
    this.#items = items;
    this.#transcript = transcript;
  }

  /** The lines that have become final since the last call. */
  takeFinished(size: Size): string[] {
    const { columns, rows } = size;
    const { items, draft } = this.#transcript;
    const parts: string[][] = [];
    if (items !== this.#items) {
      // A rewind has replaced the list. What is printed stays, and only what is newer follows it.
      const printedSeq = this.#items[this.#next - 1]?.seq ?? 0;
      this.#next = items.findLastIndex(({ seq }) => seq <= printedSeq) + 1;
      this.#items = items;
    }
    for (let item = items[this.#next]; item && (item.type !== "call" || item.result); item = items[++this.#next]) {
      parts.push(this.#finish(item, columns));
    }
    if (this.#early && !plain(draft.text).startsWith(this.#early)) parts.push(this.#retract(columns));
    if (this.#next === items.length && this.#draftLines(size).length > rows >> 1 && this.#draft.settled) {
      if (!this.#early) parts.push(spaced(thinking(draft.thinking, columns, "start")));
      parts.push(spaced(reply(this.#draft.settled, columns)));
      this.#early += this.#draft.settled;
    }
    return parts.flat();
  }

  /** What follows the printed lines. */
  live(subagents: ReadonlyMap<string, Transcript>, spinner: string, size: Size): string[] {
    const width = size.columns;
    const { items, draft } = this.#transcript;
    const rows = items.slice(this.#next).flatMap((item) => {
      const isOpen = item.type === "call" && !item.result;
      return isOpen ? openCall(item, subagents.get(item.callId), spinner, width) : itemLines(item, width).slice(1);
    });
    const thought = this.#early ? [] : thinking(draft.thinking, width, draft.text ? "start" : "end");
    return spaced(rows, thought, this.#draftLines(size));
  }

  /** The latest tool call or thought in full. Calling this again gives the one before. */
  expand(width: number): string[] {
    const { items, head } = this.#transcript;
    const before = this.#expanded.head === head ? this.#expanded.index : this.#next;
    const index = items.findLastIndex(
      (item, at) => at < before && (item.type === "call" || (item.type === "assistant_message" && item.thinking)),
    );
    const item = items[index];
    if (!item) return [];
    this.#expanded = { head, index };
    return itemLines(item, width, true);
  }

  #finish(item: TranscriptItem, width: number): string[] {
    const early = this.#early;
    if (early && item.type === "assistant_message" && plain(item.text).startsWith(early)) {
      this.#early = "";
      this.#afterOneLineCall = false;
      return itemLines({ ...item, thinking: "", text: plain(item.text).slice(early.length) }, width);
    }
    const sender = item.type === "user_message" ? senderToShow(item, this.#transcript.session) : "";
    const lines = [
      ...(early ? this.#retract(width) : []),
      ...itemLines(item, width),
      ...aside(sender && `From ${sender}`, width),
    ];
    // A run of short calls reads as one list.
    const joins = this.#afterOneLineCall && item.type === "call";
    if (lines.length > 0) this.#afterOneLineCall = item.type === "call" && lines.length === 2;
    return joins ? lines.slice(1) : lines;
  }

  #retract(width: number): string[] {
    this.#early = "";
    return spaced(aside("The unfinished reply above was discarded.", width));
  }

  /** Kept between frames, so that a keystroke doesn't lay the reply out again. */
  #draftLines({ columns, rows }: Size): string[] {
    const source = this.#transcript.draft.text;
    const key = `${columns} ${rows} ${this.#early.length}`;
    if (source !== this.#draft.source || key !== this.#draft.key) {
      const text = plain(source).slice(this.#early.length);
      const cut = settledLength(text);
      const lines = reply(text.slice(0, cut) + endOf(text.slice(cut), rows, columns), columns);
      this.#draft = { key, source, settled: text.slice(0, cut), lines };
    }
    return this.#draft.lines;
  }
}
