import { BatonError } from "../errors.ts";
import type { Attachment } from "../gen/baton/v1/common.ts";
import { type Blob, Blobs } from "../gen/baton/v1/files.ts";
import { limits } from "../limits.ts";
import { encode } from "./encode.ts";
import { packBySize } from "./pack.ts";
import { routes } from "./routes.ts";

/** One session's blobs. Callers keep each call within `limits.blobBatchBytes` and `limits.blobBatchCount`. */
export interface BlobStore {
  put(blobs: readonly Blob[]): Promise<void>;
  /** In the order asked. Rejects if one is missing. */
  get(hashes: readonly string[]): Promise<Uint8Array[]>;
}

/** The same content in the form in which it is stored. Callers keep each call within `limits.blobBatchCount`. */
export interface PackStore {
  /** Those that must be put before a tree may name them. The others are kept for long enough to be named. */
  missing(hashes: readonly string[]): Promise<string[]>;
  /** The caller may free the pack afterwards. */
  putPack(pack: Uint8Array): Promise<void>;
  /** In any order. Rejects if one is missing. */
  getPack(hashes: readonly string[]): Promise<Uint8Array>;
}

export type ContentStore = BlobStore & PackStore;

export function encodeHashes(hashes: readonly string[]): Uint8Array {
  return new TextEncoder().encode(hashes.join("\n"));
}

export function decodeHashes(bytes: Uint8Array): string[] {
  return bytes.length === 0 ? [] : new TextDecoder().decode(bytes).split("\n");
}

/** The store behind the coordinator's blob routes. */
export function blobStoreOver(
  sessionId: string,
  post: (path: string, body: Uint8Array) => Promise<Uint8Array>,
): ContentStore {
  return {
    missing: async (hashes) => decodeHashes(await post(routes.packs(sessionId, "missing"), encodeHashes(hashes))),
    getPack: (hashes) => post(routes.packs(sessionId, "get-pack"), encodeHashes(hashes)),
    async putPack(pack): Promise<void> {
      await post(routes.packs(sessionId, "put-pack"), pack);
    },
    async put(blobs): Promise<void> {
      await post(routes.putBlobs(sessionId), encode(Blobs, { blobs: [...blobs] }));
    },
    async get(hashes): Promise<Uint8Array[]> {
      const wanted = Blobs.create({ blobs: hashes.map((hash) => ({ hash })) });
      const reply = await post(routes.getBlobs(sessionId), encode(Blobs, wanted));
      return Blobs.decode(reply).blobs.map((blob) => blob.bytes);
    },
  };
}

export async function storeAttachment(
  store: Pick<BlobStore, "put">,
  { name, mediaType, bytes }: { name: string; mediaType: string; bytes: Uint8Array },
): Promise<Attachment> {
  if (bytes.length > limits.maxAttachmentBytes) {
    throw new BatonError(
      "too_large",
      `${name} is over the ${limits.maxAttachmentBytes >> 20} MiB that an attachment may hold.`,
    );
  }
  const blobs: Blob[] = [];
  for (let offset = 0; offset < bytes.length; offset += limits.blobBytes) {
    const part = bytes.subarray(offset, offset + limits.blobBytes);
    const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", part as Uint8Array<ArrayBuffer>));
    blobs.push({ hash: Array.from(digest, (byte) => byte.toString(16).padStart(2, "0")).join(""), bytes: part });
  }
  for (const batch of inBatches(blobs)) await store.put(batch);
  return { name, mediaType, size: bytes.length, chunks: blobs.map(({ hash }) => hash) };
}

/** A file's content, in order. */
export async function* readBlobs(store: BlobStore, chunks: readonly string[]): AsyncGenerator<Uint8Array> {
  for (const batch of inBatches(chunks)) yield* await store.get(batch);
}

export async function loadAttachment(store: BlobStore, { chunks }: Attachment): Promise<Uint8Array> {
  const parts: Uint8Array[] = [];
  for await (const part of readBlobs(store, chunks)) parts.push(part);
  return new Uint8Array(await new globalThis.Blob(parts as Uint8Array<ArrayBuffer>[]).arrayBuffer());
}

function inBatches<Item>(blobs: readonly Item[]): Item[][] {
  return packBySize(blobs, () => limits.blobBytes, limits.blobBatchBytes);
}
