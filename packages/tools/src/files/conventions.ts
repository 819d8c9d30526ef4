import { decodeText, encodingOf } from "@baton/protocol/text";

const byteOrderMark = Buffer.from("\ufeff");

/**
 * `text` as the next content of a file, with its encoding, byte order mark and line ends. The model sees none of those.
 * `kept` names the ones that differ from plain UTF-8 with LF.
 */
export function inConventionsOf(before: Buffer, text: string): { content: Buffer; kept: string[] } {
  const encoding = encodingOf(before);
  const lines = withLineEndsOf(decodeText(before), text);
  const kept = lines === text ? [] : ["CRLF line ends"];
  const marked = lines.startsWith("\ufeff") ? lines : `\ufeff${lines}`;
  if (encoding !== "utf-8") {
    const units = Buffer.from(marked, "utf16le");
    return { content: encoding === "utf-16be" ? units.swap16() : units, kept: [...kept, "UTF-16"] };
  }
  if (!before.subarray(0, 3).equals(byteOrderMark)) return { content: Buffer.from(lines), kept };
  return { content: Buffer.from(marked), kept: [...kept, "byte order mark"] };
}

/** In a file with mixed line ends, a line that stays keeps its own, and a new one gets the more common. */
function withLineEndsOf(before: string, text: string): string {
  // A model that sends CRLF has chosen its line ends.
  if (!before.includes("\r\n") || text.includes("\r\n")) return text;
  const oldLines = before.split("\n").slice(0, -1).reverse();
  const endsByLine = new Map<string, string[]>();
  let crlfCount = 0;
  for (const oldLine of oldLines) {
    const [line, end] = oldLine.endsWith("\r") ? [oldLine.slice(0, -1), "\r\n"] : [oldLine, "\n"];
    if (end === "\r\n") crlfCount++;
    if (!endsByLine.get(line)?.push(end)) endsByLine.set(line, [end]);
  }
  const usual = 2 * crlfCount >= oldLines.length ? "\r\n" : "\n";
  const lines = text.split("\n");
  const unended = lines.pop();
  return lines.map((line) => line + (endsByLine.get(line)?.pop() ?? usual)).join("") + unended;
}
