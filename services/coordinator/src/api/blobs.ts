import {
  buildPack,
  chunkOf,
  chunkSize,
  joinRecords,
  type PackRecord,
  recordsOf,
  release,
  sha256,
  startThreads,
} from "@baton/packs";
import { BatonError, type Blob, Blobs, decodeHashes, encode, encodeHashes, limits } from "@baton/protocol";
import type { Principal } from "../auth/authenticator.ts";
import { decodeRequest } from "../http/bodies.ts";
import { notHeld } from "../link/handlers.ts";
import type { Registry } from "../registry/registry.ts";
import { may } from "../session/access.ts";
import { checkHashes } from "../session/checks.ts";
import { isSuccessor } from "../session/placement/successor.ts";
import { isHeldBy, type SessionState } from "../session/state.ts";
import { scopeOf, verifiedRecords } from "../storage/content.ts";
import type { FileReader } from "../storage/file-reader.ts";
import type { Storage } from "../storage/storage.ts";
import { readSessions } from "../store/sessions.ts";
import type { Store } from "../store/store.ts";

export interface BlobsParts {
  store: Store;
  storage: Storage;
  registry: Registry;
  fileReader: FileReader;
}

/** The content, and about a hundred bytes around each blob. */
export const maxBlobRequestBytes = limits.blobBatchBytes + limits.blobBytes + limits.blobBatchCount * 100;

async function authorise(
  { store, registry }: BlobsParts,
  caller: Principal,
  given: string,
  verb: string,
): Promise<SessionState> {
  if (caller.kind === "node") {
    const [loaded] = /^\w+$/.test(given) ? await readSessions(store.sql, [given]) : [];
    const { nodeId } = caller;
    const session = loaded?.session;
    if (session && (isHeldBy(session, nodeId) || (verb === "get-pack" && isSuccessor(session, nodeId)))) return session;
    throw notHeld();
  }
  return registry.state(await registry.authorise(caller, verb.startsWith("get") ? "read" : "write", given));
}

async function requireNoneCarried(
  { fileReader }: BlobsParts,
  caller: Principal,
  session: SessionState,
  hashes: string[],
  askNode: boolean,
): Promise<void> {
  if (caller.kind === "node" ? isHeldBy(session, caller.nodeId) : may(caller, "own", session.access)) return;
  if (await fileReader.hasCarried(session, hashes, askNode)) {
    throw new BatonError("forbidden", "That is part of a carried file, which only the session's owner can read.");
  }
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

async function readRecords(batches: AsyncIterable<PackRecord[]>): Promise<PackRecord[]> {
  const all: PackRecord[] = [];
  let bytes = 0;
  for await (const records of batches) {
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
  const session = await authorise(parts, caller, given, verb);
  const scope = scopeOf(session.id, session.access.owner);
  // Whoever may write could read the directory with a command anyway. Nobody else gets at its history.
  const askNode = caller.kind !== "node" && may(caller, "write", session.access);
  const read = async (hashes: string[]): Promise<PackRecord[]> => {
    await requireNoneCarried(parts, caller, session, checkedHashes(hashes), askNode);
    return readRecords(parts.fileReader.records(session, hashes, askNode));
  };
  const { content } = parts.storage;
  if (verb === "missing") {
    const isOwner = caller.kind !== "node" && may(caller, "own", session.access);
    const missing = await content.missing(scope, checkedHashes(decodeHashes(body)), isOwner);
    // The pack that follows will be checked on a thread.
    if (missing.length >= limits.fileThreads.fromChunks) startThreads("reading");
    return encodeHashes(missing);
  }
  if (verb === "get-pack") return joinRecords(await read(decodeHashes(body)));
  if (verb === "get") {
    const hashes = decodeRequest(Blobs, body).blobs.map(({ hash }) => hash);
    const records = await read(hashes);
    return encode(Blobs, { blobs: records.map((record) => ({ hash: record.hash, bytes: chunkOf(record) })) });
  }
  const records = verb === "put" ? recordsFor(decodeRequest(Blobs, body).blobs) : await verifiedRecords(body);
  await content.put(scope, records);
  release(records[0]?.bytes);
  return new Uint8Array();
}
