import type { PackStore } from "@baton/protocol";
import { chunkOf, recordsOf } from "./format/pack.ts";

/** Chunks in the order asked, each checked against its hash. For pages and small files, since it uses no thread. */
export async function readChunks(store: Pick<PackStore, "getPack">, hashes: readonly string[]): Promise<Uint8Array[]> {
  const records = new Map(recordsOf(await store.getPack([...new Set(hashes)])).map((record) => [record.hash, record]));
  return hashes.flatMap((hash) => {
    const record = records.get(hash);
    return record ? [chunkOf(record)] : [];
  });
}
