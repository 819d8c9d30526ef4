import { setImmediate as nextTurn } from "node:timers/promises";
import { counted, limits, type ToolOutcome } from "@baton/protocol";
import { legacyHookDecode } from "@exodus/bytes/encoding.js";
import { streamHtmlToMarkdown } from "@mdream/js";
import sniffEncoding from "html-encoding-sniffer";
import { isBinary } from "../files/content.ts";
import { fitImage, isViewableImage } from "../media/image.ts";
import { isPdf, readPdf } from "../media/pdf.ts";
import { firstBytes } from "../text.ts";
import type { Page } from "./download.ts";

/** Converting this much takes a few milliseconds. */
const sliceChars = 16 * 1024;
const clutter = ["nav", "footer", "svg", "iframe", "select", "button", "[hidden]", '[src^="data:"]'];

/** The page as the model gets it, from character `offset` of its text on. */
export async function present(page: Page, offset: number): Promise<ToolOutcome> {
  const { url, body, contentType, isCut } = page;
  const mediaType = contentType.replace(/\s*;.*/s, "").toLowerCase();
  const status = page.status < 400 ? "success" : "error";
  const heading = `[${url}: HTTP ${page.status}]`;
  if (isPdf(body) && !isCut) return { status, output: `${heading}\n${await readPdf(body, offset || 1)}` };
  if (isBinary(body) || mediaType === "application/pdf") {
    const { fileTypeFromBuffer } = await import("file-type");
    const actual = (await fileTypeFromBuffer(body).catch(() => undefined))?.mime ?? mediaType;
    if (isViewableImage(actual) && !isCut) {
      const { mediaType, bytes } = await fitImage(body);
      return { status, output: heading, images: [{ name: url.href, mediaType, bytes }] };
    }
    return { status, output: `${heading}\n[Binary content (${actual}) is not shown. A command can download it.]` };
  }

  const transportLayerEncodingLabel = /charset="?([\w-]+)/i.exec(contentType)?.[1];
  const encoding = sniffEncoding(body, { transportLayerEncodingLabel, defaultEncoding: "UTF-8" });
  // Node 20's TextDecoder takes Windows-1252 for Latin-1, which has no curly quotes, dashes or euro.
  const source = legacyHookDecode(body, encoding);
  const wantedChars = offset + limits.toolOutputBytes + 1;
  const text = /\bx?html\b/.test(mediaType) ? await toMarkdown(source, url, wantedChars) : source;
  if (offset > text.length)
    throw new Error(`offset is past the end: the page has ${counted(text.length, "character")}.`);
  const part = firstBytes(text.slice(offset), limits.toolOutputBytes);
  const next = offset + part.length;
  const ending = isCut ? `\n[The page is cut after its first ${limits.maxFetchBytes} bytes.]` : "";
  return { status, output: `${heading}\n${part}${next < text.length ? `\n[Go on with offset ${next}.]` : ending}` };
}

/** Converts a slice at a time, to share the event loop, and no further than is wanted. */
async function toMarkdown(html: string, url: URL, wantedChars: number): Promise<string> {
  const deadline = performance.now() + limits.pageConversionMs;
  let at = 0;
  const slices = new ReadableStream<string>({
    async pull(controller): Promise<void> {
      await nextTurn();
      if (performance.now() > deadline)
        throw new Error(`${url} is too intricate to convert. A command can download it.`);
      const slice = html.slice(at, at + sliceChars);
      // The converter scans unfinished text again with every slice. An empty comment finishes it.
      controller.enqueue(slice.includes("<") ? slice : slice.replace(/\s(?=\S)|$/, "$&<!---->"));
      at += sliceChars;
      if (at >= html.length) controller.close();
    },
  });
  let markdown = "";
  for await (const piece of streamHtmlToMarkdown(slices, {
    origin: url.href,
    plugins: { filter: { exclude: clutter } },
  })) {
    markdown += piece;
    if (markdown.length >= wantedChars) return markdown;
  }
  return markdown.trimEnd();
}
