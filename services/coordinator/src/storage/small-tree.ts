import { joinRecords, type PackRecord } from "@baton/packs";
import { limits } from "@baton/protocol";
import type { Scope } from "./content.ts";
import type { Storage } from "./storage.ts";

const maxLeaves = 4;

/** A pack of a whole tree, or an empty one if the tree is large. It saves a new holder a request for each level. */
export async function packOfSmallTree({ trees, content }: Storage, scope: Scope, root: string): Promise<Uint8Array> {
  const reader = trees.reader(scope);
  const { leaves, hashes } = await reader.outline(root);
  if (leaves.length === 0 || leaves.length > maxLeaves) return new Uint8Array();
  let bytes = 0;
  for await (const entries of reader.leaves(leaves)) {
    for (const { size, chunks } of entries) {
      bytes += size;
      if (bytes > limits.inlineBlobBytes) return new Uint8Array();
      for (const hash of chunks) hashes.add(hash);
    }
  }
  const records: PackRecord[] = [];
  for await (const batch of content.read(scope, [...hashes])) records.push(...batch);
  return joinRecords(records);
}
