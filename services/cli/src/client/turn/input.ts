import { createReadStream } from "node:fs";
import { basename } from "node:path";
import { BatonError, limits, messageOf } from "@baton/protocol";
import { note } from "../output/output.ts";

export interface LocalFile {
  name: string;
  mediaType: string;
  bytes: Uint8Array;
}

/** The words of a command line, or stdin if there are none or only "-". */
export async function readPrompt(words: string[]): Promise<string> {
  const typed = words.join(" ");
  return words.length === 0 || typed === "-" ? readStdin("prompt") : typed;
}

/** All of stdin as text, whatever editor or shell wrote it. */
export async function readStdin(what: string): Promise<string> {
  if (process.stdin.isTTY) note(`Type the ${what}, then Ctrl-D on a line of its own.`);
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of process.stdin) {
    chunks.push(chunk);
    size += chunk.length;
    // UTF-16 takes up to twice the room, and the coordinator checks the exact size.
    if (size > 2 * limits.maxPromptBytes) {
      const message = `The ${what} on stdin is over ${limits.maxPromptBytes >> 20} MiB. Pass it as a file, with --attach.`;
      throw new BatonError("too_large", message);
    }
  }
  const { flawOf, plainText } = await import("@baton/protocol/text");
  const text = plainText(Buffer.concat(chunks));
  const flaw = flawOf(text);
  if (flaw) note(`The ${what} on stdin ${flaw}. Save it as UTF-8.`);
  return text.trimEnd();
}

async function readAttachment(path: string): Promise<LocalFile> {
  const { lookup } = await import("mrmime");
  try {
    // A pipe has no size to check beforehand. `end` is inclusive, so this reads one byte past the limit.
    const bytes = Buffer.concat(await createReadStream(path, { end: limits.maxAttachmentBytes }).toArray());
    if (bytes.length > limits.maxAttachmentBytes) throw new Error(`it is over ${limits.maxAttachmentBytes >> 20} MiB`);
    return { name: basename(path), mediaType: lookup(path) ?? "application/octet-stream", bytes };
  } catch (cause) {
    throw new BatonError("invalid", `Can't attach ${path}: ${messageOf(cause)}.`, { cause });
  }
}

export function readAttachments(paths: readonly string[] = []): Promise<LocalFile[]> {
  if (paths.length > limits.maxAttachments) {
    throw new BatonError(
      "invalid",
      `A message may have ${limits.maxAttachments} attachments. --send takes a directory.`,
    );
  }
  return Promise.all(paths.map(readAttachment));
}
