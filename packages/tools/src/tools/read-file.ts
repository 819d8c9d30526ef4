import { basename } from "node:path";
import { counted, limits, type ToolOutcome } from "@baton/protocol";
import { decoderFor, decodeText, flawOf } from "@baton/protocol/text";
import { z } from "zod";
import { isBinary, isViewableImage, sniffBytes } from "../files/content.ts";
import { OpenFile } from "../files/open-file.ts";
import { firstBytes } from "../text.ts";
import { argument, defineTool, success } from "../tool.ts";

/** Scanning this much for line ends takes about a millisecond at worst. */
const chunkBytes = 256 * 1024;

export const readFile = defineTool({
  name: "read_file",
  description: "Read a text file, or look at a PNG, JPEG, GIF or WebP image. A long file comes in parts.",
  input: {
    path: argument,
    offset: z.int().min(0).optional().describe("First line, counted from 1"),
    limit: z.int().min(1).optional().describe(`Most lines to read (default ${limits.readLines})`),
  },
  plan({ path, offset, limit = limits.readLines }, { paths }) {
    const target = paths.locate(path);
    return {
      need: { kind: "read", target },
      hasSideEffects: false,
      summary: `Read ${target.shown}`,
      async run(): Promise<ToolOutcome> {
        using file = new OpenFile(target, "read");
        const head = await file.read(0, sniffBytes);
        if (head.length === 0) return success(`[${target.shown} is empty.]`);
        if (isBinary(head)) return await describeBinary(file, target.shown);
        const text = await readLines(decode(file, head), offset || 1, limit);
        const flaw = flawOf(text);
        return success(flaw ? `[${target.shown} ${flaw}. A command such as iconv can read it.]\n${text}` : text);
      },
    };
  },
});

async function describeBinary(file: OpenFile, name: string): Promise<ToolOutcome> {
  const head = await file.read(0, chunkBytes);
  const { fileTypeFromBuffer } = await import("file-type");
  // It rejects when a format's header goes on past `head`.
  const type = await fileTypeFromBuffer(head).catch(() => undefined);
  const mediaType = type?.mime ?? "unknown type";
  const facts = `${mediaType}, ${counted(file.size, "byte")}`;
  if (type === undefined) return success(`[${name} (${facts}) ${flawOf(decodeText(head))}. It is not shown.]`);
  if (!isViewableImage(mediaType)) return success(`[${name} is a binary file (${facts}), and is not shown.]`);
  if (file.size > limits.maxMediaBytes)
    throw new Error(`${name} (${facts}) is too large to show. Make a smaller copy.`);
  const image = { name: basename(name), mediaType, bytes: await file.read(0, file.size) };
  return { ...success(`${name} is an image (${facts}).`), images: [image] };
}

async function* decode(file: OpenFile, head: Buffer): AsyncGenerator<string> {
  const decoder = decoderFor(head);
  const deadline = performance.now() + limits.toolTimeoutMs;
  const size = file.size <= limits.syncFileBytes ? limits.syncFileBytes : chunkBytes;
  yield decoder.decode(head, { stream: true });
  for (let position = head.length; performance.now() < deadline; ) {
    const chunk = await file.read(position, size);
    if (chunk.length === 0) return yield decoder.decode();
    position += chunk.length;
    yield decoder.decode(chunk, { stream: true });
  }
  throw new Error("That line is too far into the file. Use a command such as tail.");
}

async function readLines(chunks: AsyncIterable<string>, first: number, limit: number): Promise<string> {
  let line = 1;
  let text = "";
  let endsMidLine = false;
  for await (const chunk of chunks) {
    let at = 0;
    for (let end = chunk.indexOf("\n"); line < first && end !== -1; end = chunk.indexOf("\n", at)) {
      line++;
      at = end + 1;
    }
    if (chunk !== "") endsMidLine = at < chunk.length;
    if (line === first) text += chunk.slice(at);
    // Twice the share, so that it is still full once CRLF has become LF.
    if (text.length > 2 * limits.toolOutputBytes + 2) break;
  }
  if (text === "" && first > 1) {
    throw new Error(`offset ${first} is past the end: the file has ${counted(endsMidLine ? line : line - 1, "line")}.`);
  }
  return page(text.replaceAll("\r\n", "\n"), first, limit);
}

function page(text: string, first: number, limit: number): string {
  const fitting = firstBytes(text, limits.toolOutputBytes);
  const lines = fitting.split(/(?<=\n)/);
  if (fitting === text && lines.length <= limit) return text;
  const whole = lines.slice(0, limit).filter((line) => line.endsWith("\n"));
  if (whole.length === 0) {
    return `${fitting}\n[Line ${first} is cut here. Use a command for the rest of it, or go on with offset ${first + 1}.]`;
  }
  const next = first + whole.length;
  return `${whole.join("")}[Lines ${first}-${next - 1} are shown. Go on with offset ${next}.]`;
}
