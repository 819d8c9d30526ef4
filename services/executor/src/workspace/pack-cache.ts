import { joinRecords, type LocalPack, PackDirectory, recordsOf } from "@baton/packs";
import { type ContentStore, limits } from "@baton/protocol";

/** Each chunk also takes memory and each pack two files, so their numbers are bounded along with the bytes. */
const weightOf = ({ index }: LocalPack): number => index.packBytes + 2048 * index.count + 64 * 1024;

/**
 * The packs that this node has fetched, so that another session of the same repository fetches only what differs.
 * A coordinator stores no tree that names a chunk which its session lacks, so no session gains anything from it.
 */
export class PackCache {
  readonly #path: string;
  readonly #maxBytes: number;
  readonly #onError: (error: unknown) => void;
  readonly #writes = new Set<Promise<void>>();
  #directory?: Promise<PackDirectory>;

  constructor(path: string, onError: (error: unknown) => void, maxBytes: number = limits.storage.nodeCacheBytes) {
    this.#path = path;
    this.#maxBytes = maxBytes;
    this.#onError = onError;
  }

  /** A session's store, read through the cache. A fault of the cache costs only time. */
  around(sessionId: string, store: ContentStore): ContentStore {
    const getPack = async (hashes: readonly string[]): Promise<Uint8Array> => {
      const directory = await this.#open().catch(this.#onError);
      if (!directory) return store.getPack(hashes);
      const { records, damaged } = await directory.find(hashes);
      for (const pack of damaged) await directory.remove(pack).catch(this.#onError);
      const cached = new Set(records.map(({ hash }) => hash));
      const absent = hashes.filter((hash) => !cached.has(hash));
      if (absent.length === 0) return joinRecords(records);
      const fetched = await store.getPack(absent);
      const added = recordsOf(fetched);
      const write = directory
        .add(added, sessionId)
        .then(() => this.#evict(directory))
        .catch(this.#onError);
      this.#writes.add(write);
      await write;
      this.#writes.delete(write);
      return records.length > 0 ? joinRecords([...records, ...added]) : fetched;
    };
    return { ...store, getPack };
  }

  /** Removes what was fetched for a session that has been deleted. */
  async purge(sessionId: string): Promise<void> {
    await Promise.all(this.#writes);
    const directory = await this.#open();
    for (const pack of directory.packs) if (pack.name.startsWith(`${sessionId}.`)) await directory.remove(pack);
  }

  #open(): Promise<PackDirectory> {
    this.#directory ??= PackDirectory.open(this.#path).catch((error) => {
      this.#directory = undefined;
      throw error;
    });
    return this.#directory;
  }

  async #evict(directory: PackDirectory): Promise<void> {
    let weight = [...directory.packs].reduce((sum, pack) => sum + weightOf(pack), 0);
    const evicted = [...directory.packs].filter((pack) => {
      const isOver = weight > this.#maxBytes;
      weight -= weightOf(pack);
      return isOver;
    });
    await Promise.all(evicted.map((pack) => directory.remove(pack)));
  }
}
