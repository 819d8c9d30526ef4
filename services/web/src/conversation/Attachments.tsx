import { type Attachment, loadAttachment } from "@baton/protocol";
import { FileText } from "lucide-react";
import prettyBytes from "pretty-bytes";
import type { ReactNode } from "react";
import { attempt, client } from "../state/client.ts";
import { useLoaded } from "../ui/hooks.ts";

/** Not SVG: opened from a blob of this origin, it could hold script. */
export const isPicture = (mediaType: string): boolean => /^image\/(png|jpeg|gif|webp|avif)$/.test(mediaType);

/** A URL that lasts until `signal` aborts. */
export function urlOf(blob: Blob, signal: AbortSignal): string {
  signal.throwIfAborted();
  const url = URL.createObjectURL(blob);
  signal.addEventListener("abort", () => URL.revokeObjectURL(url));
  return url;
}

interface Stored {
  sessionId: string;
  attachment: Attachment;
}

async function load({ sessionId, attachment }: Stored): Promise<Blob> {
  const bytes = await loadAttachment(client.blobs(sessionId), attachment);
  const type = isPicture(attachment.mediaType) ? attachment.mediaType : "application/octet-stream";
  return new Blob([bytes as Uint8Array<ArrayBuffer>], { type });
}

async function save(stored: Stored): Promise<void> {
  const href = urlOf(await load(stored), AbortSignal.timeout(60_000));
  Object.assign(document.createElement("a"), { href, download: stored.attachment.name }).click();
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
            onClick={(): unknown => attempt(save({ sessionId, attachment }))}
          >
            <FileLabel {...attachment} />
          </button>
        );
      })}
    </div>
  );
}
