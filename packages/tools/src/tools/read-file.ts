import { basename } from "node:path";
import { counted, limits, type ToolOutcome } from "@baton/protocol";
import { decoderFor, decodeText, flawOf } from "@baton/protocol/text";
import { z } from "zod";
import { isBinary, sniffBytes } from "../files/content.ts";
import { OpenFile } from "../files/open-file.ts";
import { readVersion } from "../files/versions.ts";
import { fitImage, isViewableImage } from "../media/image.ts";
import { isPdf, readPdf } from "../media/pdf.ts";
import { firstBytes } from "../text.ts";
import { argument, defineTool, success } from "../tool.ts";

/** Scanning this much for line ends takes about a millisecond at worst. */
const chunkBytes = 256 * 1024;

export const readFile = defineTool({
  name: "read_file",
  description: "Read a text file or the text of a PDF, or look at an image. A long file comes in parts.",
  input: {
    path: argument,
    offset: z.int().min(0).optional().describe("First line, or page of a PDF, counted from 1"),
    limit: z.int().min(1).optional().describe(`Most lines or pages to read (default ${limits.readLines})`),
  },
  plan({ path, offset, limit = limits.readLines }, { paths }) {
    const target = paths.find(path);
    return {
      need: { kind: "read", target },
      hasSideEffects: false,
      summary: `Read ${target.shown}`,
      async run(): Promise<ToolOutcome> {
        using file = new OpenFile(target, "read");
        // Taken first, so that a change during the read makes a later write stale.
        const version = await readVersion(target, file);
        return { ...(await show(file, target.shown, offset || 1, limit)), file: version };
      },
    };
  },
});

async function show(file: OpenFile, name: string, first: number, limit: number): Promise<ToolOutcome> {
  const head = await file.read(0, sniffBytes);
  if (head.length === 0) return success(`[${name} is empty.]`);
  if (isPdf(head)) return success(await readPdf(await readWhole(file, name), first, limit));
  if (isBinary(head)) return describeBinary(file, name);
  const text = await readLines(decode(file, head), first, limit);
  const flaw = flawOf(text);
  return success(flaw ? `[${name} ${flaw}. A command such as iconv can read it.]\n${text}` : text);
}

function readWhole(file: OpenFile, name: string): Promise<Buffer> {
  if (file.size <= limits.maxMediaBytes) return file.read(0, file.size);
  throw new Error(`${name} is over the ${limits.maxMediaBytes} bytes that read_file takes of its kind. Use a command.`);
}

async function describeBinary(file: OpenFile, name: string): Promise<ToolOutcome> {
  const head = await file.read(0, chunkBytes);
  const { fileTypeFromBuffer } = await import("file-type");
  // It rejects when a format's header goes on past `head`.
  const type = await fileTypeFromBuffer(head).catch(() => undefined);
  const mediaType = type?.mime ?? "unknown type";
  const facts = `${mediaType}, ${counted(file.size, "byte")}`;
  if (type === undefined) return success(`[${name} (${facts}) ${flawOf(decodeText(head))}. It is not shown.]`);
  if (!isViewableImage(mediaType)) return success(`[${name} is a binary file (${facts}), and is not shown.]`);
  const { original, ...image } = await fitImage(await readWhole(file, name));
  const scaled = original ? `, of ${original} pixels. This is a smaller copy` : "";
  return { ...success(`${name} is an image (${facts})${scaled}.`), images: [{ name: basename(name), ...image }] };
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
    // Twice the size of a result, so that there is still enough once CRLF has become LF.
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
