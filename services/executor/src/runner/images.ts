import type { Attachment } from "@baton/protocol";
import { fitImage } from "@baton/tools";
import { LRUCache } from "lru-cache";
import type { SessionFiles } from "../workspace/session-files.ts";

/** Every round sends a conversation's images again, and scaling a photo takes a good part of a second. */
const scaledCopies = new LRUCache<string, Uint8Array>({
  maxSize: 64 * 1024 * 1024,
  sizeCalculation: (bytes): number => bytes.length,
});

/** An image at a size that providers take. The log keeps the original. */
export async function loadFittedImage(image: Attachment, sessionId: string, files: SessionFiles): Promise<Uint8Array> {
  // With the session in the key, knowing a hash gives no other session's image.
  const key = [sessionId, ...image.chunks].join();
  const cached = scaledCopies.get(key);
  if (cached) return cached;
  const bytes = await files.loadAttachment(image);
  // The model client names an image that can't be decoded.
  const fitted = await fitImage(bytes).catch(() => undefined);
  if (!fitted?.original) return bytes;
  scaledCopies.set(key, fitted.bytes);
  return fitted.bytes;
}
