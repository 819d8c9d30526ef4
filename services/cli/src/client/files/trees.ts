import type { Client } from "@baton/client";
import type { FileEntry } from "@baton/protocol";
import { type ReadonlyTree, readCompactTree } from "@baton/workspace";

/** The same as `client.tree`, in a quarter of the memory. */
export function readTree(client: Client, sessionId: string, tree: string): Promise<ReadonlyTree> {
  async function* pages(): AsyncGenerator<FileEntry[]> {
    for await (const { entries } of client.api.files.readTree({ sessionId, tree })) yield entries;
  }
  return readCompactTree(pages());
}
