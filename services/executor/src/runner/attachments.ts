import { mkdir, realpath, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { type Attachment, type BlobStore, loadAttachment, messageOf } from "@baton/protocol";
import { flawOf, plainText } from "@baton/protocol/text";

/** About 25,000 tokens. A longer text is read in parts, from a file. */
const maxInlineBytes = 100_000;
const directory = ".baton/attachments";

async function save(root: string, { name, chunks }: Attachment, bytes: Uint8Array): Promise<string> {
  // The content names the folder, so nothing of the user's is ever replaced, and saving twice is harmless.
  const folder = `${directory}/${chunks
    .map((hash) => hash.slice(0, 4))
    .join("")
    .slice(0, 8)}${bytes.length}`;
  const path = `${folder}/${name.replace(/[/\\]|^\.+/g, "_").slice(-100) || "file"}`;
  await mkdir(join(root, folder), { recursive: true });
  if ((await realpath(join(root, folder))) !== join(await realpath(root), folder))
    throw new Error(`${directory} is a link`);
  await writeFile(join(root, path), bytes, { flag: "wx" }).catch((error) => {
    if (error.code !== "EEXIST") throw error;
  });
  return path;
}

/** Short texts are shown whole. Other files are saved in the workspace, where tools can reach them. */
export async function showAttachments(
  attachments: readonly Attachment[],
  blobs: BlobStore,
  root: string,
): Promise<{ text: string; wrote: boolean }> {
  const parts: string[] = [];
  let wrote = false;
  for (const attachment of attachments) {
    const bytes = await loadAttachment(blobs, attachment);
    const lead = `The user attached ${JSON.stringify(attachment.name)}`;
    const text = bytes.length <= maxInlineBytes ? plainText(bytes) : undefined;
    const flaw = flawOf(text ?? "");
    if (text !== undefined && !flaw) {
      parts.push(`${lead}:\n<file>\n${text}\n</file>`);
      continue;
    }
    wrote = true;
    const where = await save(root, attachment, bytes).then(
      (path) => `It is saved as ${path}`,
      (error) => `It could not be saved: ${messageOf(error)}`,
    );
    parts.push(`${lead} (${bytes.length} bytes)${flaw ? `, which ${flaw}` : ""}. ${where}.`);
  }
  return { text: parts.join("\n\n"), wrote };
}
