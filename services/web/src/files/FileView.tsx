// A workspace's content is untrusted. It is shown only as text or as a bitmap, and saved under a type that no browser runs.
import { type FileEntry, limits } from "@baton/protocol";
import { Download } from "lucide-react";
import prettyBytes from "pretty-bytes";
import type { ReactNode } from "react";
import Highlighted from "../markdown/Highlighted.tsx";
import { client } from "../state/client.ts";
import { Button, CopyButton } from "../ui/buttons.tsx";
import { useLoaded } from "../ui/hooks.ts";
import { isPicture, save, urlOf } from "../ui/object-urls.ts";

interface Stored {
  sessionId: string;
  entry: FileEntry;
}

type Preview = { picture: string } | { text: string; isCut: boolean } | { isBinary: true };

export const nameOf = (path: string): string => path.slice(path.lastIndexOf("/") + 1);
const extensionOf = (path: string): string => nameOf(path).split(".").at(-1)?.toLowerCase() ?? "";

/** Each chunk becomes a Blob at once, which the browser may keep on disk. */
async function read({ sessionId, entry }: Stored, type = ""): Promise<Blob> {
  const parts: Blob[] = [];
  for await (const chunk of client.readFile(sessionId, entry)) parts.push(new Blob([chunk as Uint8Array<ArrayBuffer>]));
  return new Blob(parts, { type });
}

async function preview({ sessionId, entry }: Stored, signal: AbortSignal): Promise<Preview> {
  const type = `image/${extensionOf(entry.path).replace("jpg", "jpeg")}`;
  if (isPicture(type) && entry.size <= limits.maxAttachmentBytes)
    return { picture: urlOf(await read({ sessionId, entry }, type), signal) };
  const first = await read({ sessionId, entry: { ...entry, chunks: entry.chunks.slice(0, 1) } });
  const bytes = new Uint8Array(await first.arrayBuffer());
  const encoding = { "255,254": "utf-16le", "254,255": "utf-16be" }[bytes.subarray(0, 2).join()];
  if (!encoding && bytes.includes(0)) return { isBinary: true };
  const isCut = entry.chunks.length > 1;
  return { text: new TextDecoder(encoding).decode(bytes, { stream: isCut }), isCut };
}

export function FileView(stored: Stored): ReactNode {
  const { path, kind, size, target, chunks } = stored.entry;
  const { value, failure } = useLoaded((signal) => preview(stored, signal), chunks.join());
  if (kind !== "file") return <p className="empty">A link to {target}</p>;
  return (
    <>
      <div className="actions">
        <small className="grow">
          {prettyBytes(size)}
          {value && "text" in value && value.isCut && ", of which this is the start"}
        </small>
        {value && "text" in value && !value.isCut && <CopyButton text={value.text} label="Copy the file" />}
        <Button onClick={async (): Promise<void> => save(await read(stored), nameOf(path))}>
          <Download /> Download
        </Button>
      </div>
      {failure && <p className="empty">{failure}</p>}
      {value && "isBinary" in value && <p className="empty">This file is not text. Download it to open it.</p>}
      {value && "picture" in value && <img className="file-picture" src={value.picture} alt={nameOf(path)} />}
      {value && "text" in value && (
        <pre className="output file-text">
          <Highlighted text={value.text} language={extensionOf(path)} />
        </pre>
      )}
    </>
  );
}
