import { emitKeypressEvents, type Interface, type Key as Keypress } from "node:readline";
import { safeText } from "@baton/protocol";

/** A key such as `enter` or `ctrl+a`, or `text` for what was typed or pasted. */
export interface Key {
  name: string;
  text: string;
}

const bracketedPaste = { on: "\x1b[?2004h", off: "\x1b[?2004l" };
/** Shift+Enter, in the terminals that can tell it from Enter. */
const shiftEnter = ["\x1b[13;2u", "\x1b[27;2;13~"];
/** How long Esc waits to see whether it begins another key. */
const escapeCodeTimeout = 50;

export function keyOf({ name = "", sequence = "", ctrl, meta }: Keypress): Key {
  if (/^\P{Cc}+$/u.test(sequence)) return { name: "text", text: safeText(sequence) };
  // Node calls a carriage return "return", and a line feed, which is Ctrl+J, "enter".
  if (name === "enter" || (name === "return" && meta) || shiftEnter.includes(sequence)) {
    return { name: "newline", text: "" };
  }
  if (name === "return") return { name: "enter", text: "" };
  return { name: `${ctrl ? "ctrl+" : meta && name !== "escape" ? "alt+" : ""}${name}`, text: "" };
}

/** Takes over the keyboard until the returned function is called, or the process ends. */
export function readKeys(onKey: (key: Key) => void): () => void {
  const { stdin, stdout } = process;
  let pasted: string | undefined;
  const listener = (_: unknown, keypress: Keypress): void => {
    if (keypress.name === "paste-start") pasted = "";
    else if (pasted === undefined) onKey(keyOf(keypress));
    else if (keypress.name !== "paste-end") pasted += keypress.sequence;
    else {
      const text = safeText(pasted.replace(/\r\n?/g, "\n"));
      pasted = undefined;
      onKey({ name: "text", text });
    }
  };
  const stop = (): void => {
    process.off("exit", stop);
    stdout.write(bracketedPaste.off);
    stdin.off("keypress", listener).setRawMode(false).pause();
  };
  emitKeypressEvents(stdin, { escapeCodeTimeout } as unknown as Interface);
  stdin.setRawMode(true).on("keypress", listener).resume();
  stdout.write(bracketedPaste.on);
  process.on("exit", stop);
  return stop;
}
