// A pack is a run of records, the same on the wire and at rest. Each chunk is compressed by itself, so a coordinator
// can serve, drop or move one without touching the others.
//
//   SHA-256 of the chunk (32) | its size (4) | size of the payload (4) | CRC-32 of the rest (4) | payload
//
// Numbers are little-endian. A payload as large as its chunk is the chunk. Any other is the size again and an LZ4 block.
import { crc32 } from "node:zlib";
import { BatonError, type Blob, limits } from "@baton/protocol";
import { compressSync, uncompressSync } from "lz4-napi";
import { sha256 } from "./chunker.ts";

export const hashBytes = 32;
export const recordHeaderBytes = 44;
const [sizeAt, payloadSizeAt, crcAt] = [32, 36, 40];

export interface PackRecord {
  hash: string;
  /** Header and payload. */
  bytes: Buffer;
}

export function asBuffer(bytes: Uint8Array): Buffer {
  return Buffer.isBuffer(bytes) ? bytes : Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
}

/** The size of a record's chunk. */
export function chunkSize({ bytes }: PackRecord): number {
  return bytes.readUInt32LE(sizeAt);
}

export function buildPack(chunks: Iterable<Blob>): Buffer {
  const parts: Uint8Array[] = [];
  for (const { hash, bytes } of chunks) {
    const compressed = compressSync(asBuffer(bytes));
    const payload = compressed.length < bytes.length ? compressed : bytes;
    const header = Buffer.allocUnsafe(recordHeaderBytes);
    header.write(hash, "hex");
    header.writeUInt32LE(bytes.length, sizeAt);
    header.writeUInt32LE(payload.length, payloadSizeAt);
    header.writeUInt32LE(checksum(header, payload), crcAt);
    parts.push(header, payload);
  }
  return Buffer.concat(parts);
}

function checksum(header: Buffer, payload: Uint8Array): number {
  const ofHeader = crc32(header.subarray(0, crcAt));
  return payload.length > 0 ? crc32(payload, ofHeader) : ofHeader;
}

/** Records that lie end to end are not copied. */
export function joinRecords(records: readonly PackRecord[]): Buffer {
  const first = records[0]?.bytes;
  let end = first?.byteOffset ?? 0;
  const isContiguous = records.every(({ bytes }) => {
    end += bytes.length;
    return bytes.buffer === first?.buffer && bytes.byteOffset + bytes.length === end;
  });
  if (first && isContiguous) return Buffer.from(first.buffer, first.byteOffset, end - first.byteOffset);
  return Buffer.concat(records.map(({ bytes }) => bytes));
}

/** Splits a pack without reading its payloads. */
export function recordsOf(pack: Uint8Array): PackRecord[] {
  const bytes = asBuffer(pack);
  const records: PackRecord[] = [];
  for (let offset = 0; offset < bytes.length; ) {
    const headerEnd = offset + recordHeaderBytes;
    const end = headerEnd + (headerEnd <= bytes.length ? bytes.readUInt32LE(offset + payloadSizeAt) : 0);
    if (end > bytes.length) throw new BatonError("invalid", "The pack ends in the middle of a chunk.");
    records.push({ hash: bytes.toString("hex", offset, offset + hashBytes), bytes: bytes.subarray(offset, end) });
    offset = end;
  }
  return records;
}

/** Whether stored bytes are still the record that was written for this hash. It needs no decompression. */
export function isIntact({ hash, bytes }: PackRecord): boolean {
  return (
    bytes.length >= recordHeaderBytes &&
    bytes.toString("hex", 0, hashBytes) === hash &&
    bytes.readUInt32LE(crcAt) === checksum(bytes, bytes.subarray(recordHeaderBytes))
  );
}

function decompress(payload: Buffer, size: number): Buffer | undefined {
  if (size > limits.readBytes || payload.length > size) return undefined;
  if (payload.length === size) return payload;
  // The library allocates whatever size the payload states.
  if (payload.length < 4 || payload.readUInt32LE() !== size) return undefined;
  try {
    return uncompressSync(payload);
  } catch {
    return undefined;
  }
}

/** A record's chunk, checked against its hash. */
export function chunkOf(record: PackRecord): Buffer {
  const size = chunkSize(record);
  const chunk = decompress(record.bytes.subarray(recordHeaderBytes), size);
  if (chunk?.length === size && sha256(chunk) === record.hash) return chunk;
  throw new BatonError("invalid", `The content of chunk ${record.hash} doesn't match its hash.`);
}
