import { type Attachment, messageOf } from "@baton/protocol";
import { flawOf, plainText } from "@baton/protocol/text";
import { isPdf, readPdf } from "@baton/tools";
import type { SessionFiles } from "../workspace/session-files.ts";

/** About 25,000 tokens. A longer text is read in parts, from a file. */
const maxInlineBytes = 100_000;

/** Under a tag that the text itself doesn't close, since it may come from a stranger. */
function enclosed(text: string): string {
  const closed = new Set(text.toLowerCase().match(/(?<=<\/)file[\w-]*/g));
  let tag = "file";
  for (let number = 2; closed.has(tag); number++) tag = `file-${number}`;
  return `<${tag}>\n${text}\n</${tag}>`;
}

/** Short texts are shown whole, and a PDF's first pages. Other files, and PDFs, are saved where tools can reach them. */
export async function showAttachments(
  attachments: readonly Attachment[],
  files: SessionFiles,
): Promise<{ text: string; wrote: boolean }> {
  const parts: string[] = [];
  let wrote = false;
  for (const attachment of attachments) {
    const bytes = await files.loadAttachment(attachment);
    const lead = `The user attached ${JSON.stringify(attachment.name)}`;
    const text = bytes.length <= maxInlineBytes && !isPdf(bytes) ? plainText(bytes) : undefined;
    const flaw = flawOf(text ?? "");
    if (text !== undefined && !flaw) {
      parts.push(`${lead}:\n${enclosed(text)}`);
      continue;
    }
    wrote = true;
    const where = await files.saveAttachment(attachment, bytes).then(
      (path) => `It is saved as ${path}`,
      (error) => `It could not be saved: ${messageOf(error)}`,
    );
    parts.push(`${lead} (${bytes.length} bytes)${flaw ? `, which ${flaw}` : ""}. ${where}.`);
    if (isPdf(bytes)) parts.push(await readPdf(bytes).then(enclosed, messageOf));
  }
  return { text: parts.join("\n\n"), wrote };
}
