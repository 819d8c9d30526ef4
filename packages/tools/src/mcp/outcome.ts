import { isDeepStrictEqual } from "node:util";
import { limits, type ToolOutcome } from "@baton/protocol";
import type { CallToolResult } from "@modelcontextprotocol/client";
import { isViewableImage } from "../media/image.ts";
import { clip } from "../text.ts";

export function outcomeOf({ content, structuredContent, isError }: CallToolResult, name: string): ToolOutcome {
  const images: NonNullable<ToolOutcome["images"]> = [];
  const texts = content.map((block) => {
    if (block.type === "text") return block.text;
    if (block.type === "resource_link") return `[${block.name}: ${block.uri}]`;
    if (block.type === "resource") {
      return "text" in block.resource ? block.resource.text : `[${block.resource.uri} is binary, and is not shown.]`;
    }
    const bytes = Buffer.from(block.data, "base64");
    const fits = bytes.length <= limits.maxMediaBytes && images.length < limits.maxAttachments;
    if (!isViewableImage(block.mimeType) || !fits) return `[${block.mimeType} content is not shown.]`;
    images.push({ name, mediaType: block.mimeType, bytes });
    return "[image]";
  });
  if (structuredContent != null && !texts.some((text) => repeats(text, structuredContent)))
    texts.push(JSON.stringify(structuredContent));
  const text = texts.join("\n") || "[No output.]";
  return { status: isError ? "error" : "success", output: clip(text), ...(images.length > 0 && { images }) };
}

/** Servers are asked to repeat structured content as text, and many do. Python's wrap a plain value in `result`. */
function repeats(text: string, structured: unknown): boolean {
  if (isDeepStrictEqual(structured, { result: text })) return true;
  try {
    const value = JSON.parse(text);
    return isDeepStrictEqual(structured, value) || isDeepStrictEqual(structured, { result: value });
  } catch {
    return false;
  }
}
