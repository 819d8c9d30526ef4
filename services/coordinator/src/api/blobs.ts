import { buildPack, chunkOf, chunkSize, joinRecords, type PackRecord, recordsOf, sha256 } from "@baton/packs";
import { BatonError, type Blob, Blobs, decodeHashes, encode, encodeHashes, limits } from "@baton/protocol";
import type { Principal } from "../auth/authenticator.ts";
import { decodeRequest } from "../http/bodies.ts";
import { requireHeld } from "../link/handlers.ts";
import type { Registry } from "../registry/registry.ts";
import { checkHashes } from "../session/checks.ts";
import { type Scope, scopeOf, verifiedRecords } from "../storage/content.ts";
import type { Storage } from "../storage/storage.ts";
import type { Store } from "../store/store.ts";

export interface BlobsParts {
  store: Store;
  storage: Storage;
  registry: Registry;
}

/** The content, and about a hundred bytes around each blob. */
export const maxBlobRequestBytes = limits.blobBatchBytes + limits.blobBytes + limits.blobBatchCount * 100;

async function authorise(parts: BlobsParts, caller: Principal, given: string, verb: string): Promise<Scope> {
  if (caller.kind === "node") {
    await requireHeld(parts, caller.nodeId, given);
    return scopeOf(given);
  }
  if (!verb.startsWith("get") && caller.role !== "operator") {
    throw new BatonError("forbidden", "A viewer's token can't upload.");
  }
  return scopeOf((await parts.registry.get(given)).id);
}

function checkCount<Item>(items: Item[]): Item[] {
  if (items.length <= limits.blobBatchCount) return items;
  throw new BatonError("too_large", `One call takes ${limits.blobBatchCount} blobs.`);
}

function checkedHashes(hashes: string[]): string[] {
  checkHashes(checkCount(hashes));
  return hashes;
}

function recordsFor(blobs: Blob[]): PackRecord[] {
  for (const { hash, bytes } of checkCount(blobs)) {
    if (bytes.length > limits.blobBytes)
      throw new BatonError("too_large", `A blob may hold ${limits.blobBytes} bytes.`);
    if (sha256(bytes) !== hash) {
      throw new BatonError("invalid", "A blob's name must be the SHA-256 of its content, in hex.");
    }
  }
  return recordsOf(buildPack(new Map(blobs.map((blob) => [blob.hash, blob])).values()));
}

async function readRecords({ storage }: BlobsParts, scope: Scope, hashes: string[]): Promise<PackRecord[]> {
  const all: PackRecord[] = [];
  let bytes = 0;
  for await (const records of storage.content.read(scope, checkedHashes(hashes))) {
    for (const record of records) bytes += chunkSize(record);
    if (bytes > limits.maxPackBytes) {
      throw new BatonError("too_large", `One call gives ${limits.maxPackBytes >> 20} MiB. Ask for fewer blobs.`);
    }
    all.push(...records);
  }
  return all;
}

export async function serveBlobs(
  parts: BlobsParts,
  caller: Principal,
  given: string,
  verb: string,
  body: Uint8Array,
): Promise<Uint8Array> {
  const scope = await authorise(parts, caller, given, verb);
  const { content } = parts.storage;
  if (verb === "missing") {
    return encodeHashes(await content.missing(scope, checkedHashes(decodeHashes(body)), caller.kind !== "node"));
  }
  if (verb === "get-pack") return joinRecords(await readRecords(parts, scope, decodeHashes(body)));
  if (verb === "get") {
    const hashes = decodeRequest(Blobs, body).blobs.map(({ hash }) => hash);
    const records = await readRecords(parts, scope, hashes);
    return encode(Blobs, { blobs: records.map((record) => ({ hash: record.hash, bytes: chunkOf(record) })) });
  }
  await content.put(scope, verb === "put" ? recordsFor(decodeRequest(Blobs, body).blobs) : await verifiedRecords(body));
  return new Uint8Array();
}
