import { isAbsolute, relative } from "node:path";
import { fileURLToPath } from "node:url";
import type { ContentBlock } from "@agentclientprotocol/sdk";
import type { LocalFile } from "../../client/turn/input.ts";

/** The workspace may be on another machine, where only a path within the project means the same. */
function nameOf(uri: string, cwd: string): string {
  if (!uri.startsWith("file:///")) return uri;
  const path = fileURLToPath(uri);
  const inside = relative(cwd, path);
  return `${inside.startsWith("../") || isAbsolute(inside) ? path : inside || "."}${new URL(uri).hash}`;
}

/** An editor's prompt as a message and its attachments. */
export function readPrompt(blocks: readonly ContentBlock[], cwd: string): { text: string; files: LocalFile[] } {
  const files: LocalFile[] = [];
  const attach = (name: string, mediaType: string, base64: string): void => {
    files.push({ name, mediaType, bytes: Buffer.from(base64, "base64") });
  };
  let text = "";
  let quoted = "";
  for (const block of blocks) {
    if (block.type === "text") text += block.text;
    else if (block.type === "resource_link") text += `@${nameOf(block.uri, cwd)}`;
    else if (block.type !== "resource") {
      attach(`${block.type}-${files.length + 1}.${block.mimeType.split("/").at(-1)}`, block.mimeType, block.data);
    } else {
      const { resource } = block;
      const name = nameOf(resource.uri, cwd);
      text += `@${name}`;
      // An editor embeds its buffer, which may hold edits that are not saved.
      if ("text" in resource) quoted += `\n\n<file name=${JSON.stringify(name)}>\n${resource.text}\n</file>`;
      else attach(name.split("/").at(-1) || "file", resource.mimeType ?? "application/octet-stream", resource.blob);
    }
  }
  return { text: text + quoted, files };
}
