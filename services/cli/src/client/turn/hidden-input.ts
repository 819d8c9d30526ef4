import { createInterface } from "node:readline";
import { Writable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { BatonError, limits } from "@baton/protocol";

/** The lines of a paste come closer together than this, and typed ones further apart. */
const pasteGapMs = 50;

/** Takes all the lines of a paste, since the shell would otherwise run the rest. */
async function readUnechoed(prompt: string): Promise<string> {
  const nowhere = new Writable({ write: (_chunk, _encoding, done): void => done() });
  const editor = createInterface({ input: process.stdin, output: nowhere, terminal: true, historySize: 0 });
  const lines: string[] = [];
  editor.on("line", (line) => lines.push(line));
  process.stderr.write(prompt);
  const isEntered = await new Promise<boolean>((resolve) => {
    editor.once("line", () => resolve(true)).once("close", () => resolve(false));
  });
  for (let seen = 0; seen < lines.length; await sleep(pasteGapMs)) seen = lines.length;
  if (editor.line) lines.push(editor.line);
  editor.close();
  process.stderr.write("\n");
  if (!isEntered) throw new BatonError("conflict", "Nothing was changed.");
  return lines.join("\n");
}

async function readPiped(): Promise<string> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of process.stdin) {
    chunks.push(chunk);
    size += chunk.length;
    // UTF-16 takes up to twice the room.
    if (size > 2 * limits.secrets.maxBytes + 6) {
      throw new BatonError("too_large", `The value on stdin is over ${limits.secrets.maxBytes >> 10} KiB.`);
    }
  }
  const { decodeText, flawOf } = await import("@baton/protocol/text");
  const text = decodeText(Buffer.concat(chunks));
  const flaw = flawOf(text);
  if (flaw) throw new BatonError("invalid", `The value on stdin ${flaw}. Encode a binary value, as with base64.`);
  return text.replace(/\r?\n$/, "");
}

/** A secret or a passphrase: asked for without an echo at a terminal, or else stdin less its last line end. */
export function readHidden(prompt: string): Promise<string> {
  return process.stdin.isTTY ? readUnechoed(prompt) : readPiped();
}
