import { type Session, safeLine } from "@baton/protocol";

const bell = "\x07";
/** xterm's stack of titles, which gives the shell its own back. */
const [pushTitle, popTitle] = ["\x1b[22;2t", "\x1b[23;2t"];
const setTitle = (title: string): string => `\x1b]2;${title}\x1b\\`;

/** Tells a user who is in another window that the session needs them: by the terminal's title, and its bell. */
export class Attention {
  readonly #output: Pick<NodeJS.WriteStream, "write">;
  #title?: string;
  #rungFor?: string;

  constructor(output: Pick<NodeJS.WriteStream, "write">) {
    this.#output = output;
  }

  show({ title, pending: [first] }: Pick<Session, "title" | "pending">): void {
    const wanted = [first && "Needs you", safeLine(title, 60), "Baton"].filter(Boolean).join(" · ");
    if (wanted !== this.#title) this.#output.write((this.#title === undefined ? pushTitle : "") + setTitle(wanted));
    if (first && first.callId !== this.#rungFor) this.#output.write(bell);
    this.#title = wanted;
    this.#rungFor = first?.callId;
  }

  release(): void {
    // A terminal with no such stack is at least not left saying "Needs you".
    if (this.#title !== undefined) this.#output.write(setTitle("") + popTitle);
    this.#title = undefined;
  }
}
