import { realpath, writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import type { Attachment } from "@baton/protocol";
import { OpenDirectory } from "@baton/tools";

const directory = ".baton/attachments";

export async function saveAttachment(root: string, { name, chunks }: Attachment, bytes: Uint8Array): Promise<string> {
  // The content names the folder, so nothing of the user's is ever replaced, and saving twice is harmless.
  const folder = `${directory}/${chunks
    .map((hash) => hash.slice(0, 4))
    .join("")
    .slice(0, 8)}${bytes.length}`;
  const path = `${folder}/${name.replace(/[/\\]|^\.+/g, "_").slice(-100) || "file"}`;
  const target = join(await realpath(root), folder);
  using opened = OpenDirectory.create(target);
  await writeFile(join(opened.path, basename(path)), bytes, { flag: "wx" }).catch((error) => {
    if (error.code !== "EEXIST") throw error;
  });
  return path;
}
