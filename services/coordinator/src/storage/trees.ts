import {
  chunkOf,
  chunksAt,
  createPageCache,
  cutByContent,
  emptyRoot,
  joinRecords,
  malformed,
  type PackRecord,
  recordHeaderBytes,
  TreeReader,
  Upload,
  updateTree,
  wholeFileBytes,
} from "@baton/packs";
import {
  BatonError,
  type FileEntry,
  limits,
  notKept,
  parseTreeName,
  type TreeChanges,
  type TreeUpdate,
} from "@baton/protocol";
import { checkEntry, checkHashes } from "../session/checks.ts";
import { checkpointTrees, type InlinePack } from "../session/files.ts";
import { readRoot } from "../store/files/trees.ts";
import type { Store } from "../store/store.ts";
import { type Content, type Scope, scopeOf, verifiedRecords } from "./content.ts";
import type { Packs } from "./packs.ts";

const hashesPerCheck = 20_000;

/** Whether a file is cut at every MiB, as release 0.1.0 cut files, and as a client of the API may. */
function hasFixedCuts({ size, chunks }: FileEntry): boolean {
  return size > wholeFileBytes && chunks.length === Math.ceil(size / limits.blobBytes);
}

/** Each session's trees, by their roots. */
export class Trees {
  readonly #store: Store;
  readonly #packs: Packs;
  readonly #content: Content;
  readonly #pages = createPageCache();

  constructor(store: Store, packs: Packs, content: Content) {
    this.#store = store;
    this.#packs = packs;
    this.#content = content;
  }

  /** Undefined if the tree has never been set, or had not been by the moment that its name gives. */
  async root(sessionId: string, name: string): Promise<string | undefined> {
    const root = await readRoot(this.#store.sql, sessionId, parseTreeName(name));
    if (root === null) throw notKept(name);
    return root;
  }

  /** `arriving` are records that the session is about to get. */
  reader(scope: Scope, arriving: ReadonlyMap<string, PackRecord> = new Map()): TreeReader {
    const read = async (hashes: string[]): Promise<Uint8Array[]> => {
      const stored = await this.#content.chunks(
        scope,
        hashes.filter((hash) => !arriving.has(hash)),
      );
      return hashes.map((hash) => {
        const record = arriving.get(hash);
        return record ? chunkOf(record) : (stored.shift() as Uint8Array);
      });
    };
    return new TreeReader(read, this.#pages, scope.sessionId);
  }

  /**
   * Throws unless a holder's checkpoint is whole: its trees well formed, and every chunk that they name either stored
   * or in its own pack. Resolves to that pack as it will be stored, unless it is empty.
   */
  async check({ sessionId, trees, pack }: TreeUpdate): Promise<InlinePack | undefined> {
    if (pack.length > 2 * (limits.inlineBlobBytes + limits.blobBatchCount * recordHeaderBytes)) {
      throw new BatonError("too_large", "The pack is too large to come in an append.");
    }
    if (trees.length > checkpointTrees.length || !trees.every(({ name }) => checkpointTrees.includes(name))) {
      throw new BatonError("invalid", `A checkpoint holds the trees ${checkpointTrees.join(" and ")}.`);
    }
    const scope = scopeOf(sessionId);
    const records = await verifiedRecords(pack);
    const arriving = new Map(records.map((record) => [record.hash, record]));
    for (const { base, root } of trees) await this.verify(scope, base, root, arriving);
    if (records.length === 0) return undefined;
    const { id, keyId, index } = this.#packs.describe(scope.owner, records, true);
    const bytes = this.#store.keys.sealPack({ id, keyId }, joinRecords(records));
    return { id, keyId, index: index.bytes, count: index.count, bytes };
  }

  /** Checks what `root` has and `base` lacks, a page at a time, and keeps it from collection until it is named. */
  async verify(
    scope: Scope,
    base: string,
    root: string,
    arriving: ReadonlyMap<string, PackRecord> = new Map(),
  ): Promise<void> {
    if (root === base) return;
    checkHashes([base, root].filter((hash) => hash !== emptyRoot));
    const reader = this.reader(scope, arriving);
    const before = await this.reader(scope).outline(base);
    const after = await reader.outline(root);
    const replaced = before.leaves.filter(([, hash]) => !after.hashes.has(hash));
    // Most of a new leaf is what the old one held. Knowing that spares a round with a small change any query.
    const known = new Set<string>();
    for await (const entries of reader.leaves(replaced.slice(0, 64))) {
      for (const { chunks } of entries) for (const hash of chunks) known.add(hash);
    }
    const needed = [...after.hashes].filter((hash) => !before.hashes.has(hash) && !arriving.has(hash));
    const starts = new Map(after.leaves.map(([, hash], at) => [hash, after.leaves[at - 1]?.[0] ?? ""]));
    const added = after.leaves.filter(([, hash]) => !before.hashes.has(hash));
    let at = 0;
    for await (const entries of reader.leaves(added)) {
      const hash = added[at++]?.[1] as string;
      let last = starts.get(hash) as string;
      for (const entry of entries) {
        checkEntry(entry);
        if (entry.path <= last) throw malformed(hash);
        last = entry.path;
        for (const chunk of entry.chunks) if (!known.has(chunk) && !arriving.has(chunk)) needed.push(chunk);
      }
      if (needed.length >= hashesPerCheck) await this.#content.require(scope, needed.splice(0));
    }
    await this.#content.require(scope, needed);
  }

  /** Applies checked changes to a tree and stores the new pages. It doesn't check that their content is there. */
  async apply(scope: Scope, base: string, changes: TreeChanges): Promise<string> {
    const upload = new Upload(this.#content.packStore(scope));
    const changed = new Map<string, FileEntry>();
    for (const entry of changes.changed)
      changed.set(entry.path, hasFixedCuts(entry) ? await this.#recut(scope, entry, upload) : entry);
    const from = changes.replace ? emptyRoot : base;
    const root = await updateTree(this.reader(scope), from, { ...changes, changed }, (page) => upload.add(page));
    await upload.finish();
    return root;
  }

  /** Files are compared by their chunks, so one that is cut another way would pass for changed. */
  async #recut(scope: Scope, entry: FileEntry, upload: Upload): Promise<FileEntry> {
    const chunks: string[] = [];
    let rest: Uint8Array = new Uint8Array();
    const cut = async (bytes: Uint8Array, endsFile: boolean): Promise<void> => {
      rest = bytes;
      for (const chunk of chunksAt(bytes, cutByContent(bytes, endsFile))) {
        await upload.add(chunk);
        chunks.push(chunk.hash);
        rest = rest.subarray(chunk.bytes.length);
      }
    };
    for await (const records of this.#content.read(scope, entry.chunks)) {
      for (const record of records) await cut(Buffer.concat([rest, chunkOf(record)]), false);
    }
    await cut(rest, true);
    return { ...entry, chunks };
  }
}
