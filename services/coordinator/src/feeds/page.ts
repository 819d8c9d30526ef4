import { type Event, type Events, encodeEvents, type Session, toWireEvent, type WireEvent } from "@baton/protocol";

/** Events on their way to watchers: encoded at most once, however many there are. */
export class Page implements Events {
  readonly flat: readonly Event[];
  #bytes?: Uint8Array;

  constructor(flat: readonly Event[], bytes?: Uint8Array) {
    this.flat = flat;
    this.#bytes = bytes;
  }

  static ofSession(session: Session, atMs: number): Page {
    const { id: sessionId, node, turn } = session;
    return new Page([{ type: "session_updated", sessionId, seq: 0, atMs, node, epoch: 0, turn, session }]);
  }

  static join(pages: readonly Page[]): Page {
    const [first] = pages;
    if (first && pages.length === 1) return first;
    return new Page(
      pages.flatMap(({ flat }) => flat),
      Buffer.concat(pages.map(({ bytes }) => bytes)),
    );
  }

  get events(): WireEvent[] {
    return this.flat.map(toWireEvent);
  }

  get bytes(): Uint8Array {
    this.#bytes ??= encodeEvents(this.flat);
    return this.#bytes;
  }

  filter(keep: (event: Event) => boolean): Page {
    const kept = this.flat.filter(keep);
    return kept.length === this.flat.length ? this : new Page(kept);
  }
}
