import { type Attachment, loadAttachment } from "@baton/protocol";
import { FileText } from "lucide-react";
import prettyBytes from "pretty-bytes";
import type { ReactNode } from "react";
import { attempt, client } from "../state/client.ts";
import { useLoaded } from "../ui/hooks.ts";
import { isPicture, save, urlOf } from "../ui/object-urls.ts";

interface Stored {
  sessionId: string;
  attachment: Attachment;
}

async function load({ sessionId, attachment }: Stored): Promise<Blob> {
  const bytes = await loadAttachment(client.blobs(sessionId), attachment);
  const type = isPicture(attachment.mediaType) ? attachment.mediaType : "application/octet-stream";
  return new Blob([bytes as Uint8Array<ArrayBuffer>], { type });
}

async function download(stored: Stored): Promise<void> {
  save(await load(stored), stored.attachment.name);
}

export function FileLabel({ name, size }: { name: string; size: number }): ReactNode {
  return (
    <>
      <FileText />
      <span className="clip">{name}</span>
      <small>{prettyBytes(size)}</small>
    </>
  );
}

function Picture(stored: Stored): ReactNode {
  const { name, chunks } = stored.attachment;
  const { value: url, failure } = useLoaded(async (signal) => urlOf(await load(stored), signal), chunks.join());
  if (!url) return <span className="picture">{failure}</span>;
  return (
    <a className="picture" href={url} target="_blank" rel="noreferrer">
      <img src={url} alt={name || "Image"} />
    </a>
  );
}

export function Attachments({ sessionId, list }: { sessionId: string; list: Attachment[] }): ReactNode {
  if (list.length === 0) return null;
  return (
    <div className="attachments">
      {list.map((attachment) => {
        const key = attachment.name + attachment.chunks.join();
        if (isPicture(attachment.mediaType)) return <Picture key={key} sessionId={sessionId} attachment={attachment} />;
        return (
          <button
            key={key}
            type="button"
            className="file"
            onClick={(): unknown => attempt(download({ sessionId, attachment }))}
          >
            <FileLabel {...attachment} />
          </button>
        );
      })}
    </div>
  );
}
