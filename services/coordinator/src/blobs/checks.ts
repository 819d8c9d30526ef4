import { BatonError, type Blob, limits } from "@baton/protocol";
import { sha256 } from "../store/identity.ts";

export function checkBlobs(blobs: readonly Blob[]): void {
  for (const { hash, bytes } of blobs) {
    if (bytes.length > limits.blobBytes)
      throw new BatonError("too_large", `A blob may hold ${limits.blobBytes} bytes.`);
    if (sha256(bytes) !== hash)
      throw new BatonError("invalid", "A blob's name must be the SHA-256 of its content, in hex.");
  }
}
