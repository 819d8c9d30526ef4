import { chunkOf, emptyRoot, type PackRecord, readChunks, recordsOf, TreeReader, Upload } from "@baton/packs";
import {
  BatonError,
  type FileEntry,
  type HistoryReply,
  type HistoryRequest,
  hasCode,
  limits,
  notKept,
  packBySize,
  parseTreeName,
} from "@baton/protocol";
import type { SessionState } from "../session/state.ts";
import { readNodes } from "../store/nodes.ts";
import type { Store } from "../store/store.ts";
import type { Carried, TreeSource } from "./carried.ts";
import { scopeOf } from "./content.ts";
import type { Storage } from "./storage.ts";

interface Parts {
  store: Store;
  storage: Storage;
  askNode(nodeId: string, request: HistoryRequest): Promise<HistoryReply>;
}

interface OpenTree {
  root: string;
  reader: TreeReader;
  isStored: boolean;
  carried(): Promise<Carried>;
}

/** Stands in for the size of a tree's page, which nothing states. */
const pageBytes = 32 * 1024;

/** Reads a session's files wherever their history is: in the store, or on the node of a directory that was fixed. */
export class FileReader {
  readonly #parts: Parts;

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  /** A caller that may not `askNode` sees only what is stored. */
  async open(session: SessionState, name: string, askNode = true): Promise<OpenTree> {
    const { trees, carried } = this.#parts.storage;
    const stored = await trees.root(session.id, name);
    const { turn, seq } = parseTreeName(name);
    if (turn !== undefined && turn < (session.files.knownFromTurn ?? 0)) throw notKept(name);
    if (stored !== undefined || (turn ?? seq) === undefined || !session.options.workspace.node) {
      const reader = trees.reader(scopeOf(session.id));
      return {
        root: stored ?? emptyRoot,
        reader,
        isStored: true,
        carried: (): Promise<Carried> => carried.of(session.id),
      };
    }
    if (!askNode)
      throw new BatonError("forbidden", "A directory's history is only for those who may write to its session.");
    if (session.turn.number === 0) throw notKept(name);
    const { root } = await this.#ask(session, { tree: name, hashes: [] });
    const { reader } = this.#history(session);
    return { root, reader, isStored: false, carried: (): Promise<Carried> => this.#carriedInHistory(session) };
  }

  /** Whether any of these chunks is part of a carried file, in whichever place `records` would read it from. */
  async hasCarried(session: SessionState, hashes: readonly string[], askNode: boolean): Promise<boolean> {
    const isIn = ({ chunks }: Carried): boolean => hashes.some((hash) => chunks.has(hash));
    if (isIn(await this.#parts.storage.carried.of(session.id))) return true;
    return (await this.#unstored(session, hashes, askNode)).size > 0 && isIn(await this.#carriedInHistory(session));
  }

  async tree(session: SessionState, name: string): Promise<Map<string, FileEntry>> {
    const { root, reader } = await this.open(session, name);
    return reader.tree(root);
  }

  /** In the order asked, a pack's worth at a time. */
  async *records(session: SessionState, hashes: readonly string[], askNode: boolean): AsyncGenerator<PackRecord[]> {
    const { content } = this.#parts.storage;
    const scope = scopeOf(session.id);
    const unstored = await this.#unstored(session, hashes, askNode);
    if (unstored.size === 0) return yield* content.read(scope, hashes);
    const { pack } = await this.#ask(session, { tree: "", hashes: [...unstored] });
    const found = new Map(recordsOf(pack).map((record) => [record.hash, record]));
    const stored = hashes.filter((hash) => !unstored.has(hash));
    for await (const records of content.read(scope, stored))
      for (const record of records) found.set(record.hash, record);
    yield hashes.flatMap((hash) => found.get(hash) ?? []);
  }

  /**
   * Copies a tree out of a node's history into the store, for another session, and resolves to its root. That session
   * must be made, and name the root, within half the grace period.
   */
  async copyTo(session: SessionState, name: string, targetId: string): Promise<string> {
    const { content, trees } = this.#parts.storage;
    const { root, reader } = await this.open(session, name);
    const named = new Set<string>();
    await reader.mark(root, named, new Set());
    const sizes = new Map<string, number>();
    for await (const entries of reader.entries(root)) {
      for (const { size, chunks } of entries) for (const hash of chunks) sizes.set(hash, size / chunks.length);
    }
    const target = scopeOf(targetId, session.access.owner);
    const upload = new Upload(content.packStore(target));
    for (const all = [...named]; all.length > 0; ) {
      const missing = await content.missing(target, all.splice(0, limits.blobBatchCount), true);
      for (const batch of packBySize(missing, (hash) => sizes.get(hash) ?? pageBytes, limits.readBytes)) {
        for await (const records of this.records(session, batch, true)) {
          for (const record of records) await upload.add({ hash: record.hash, bytes: chunkOf(record) });
        }
      }
    }
    await upload.finish();
    await trees.verify(target, emptyRoot, root);
    return root;
  }

  /** The chunks to ask the node for. */
  async #unstored({ id, options }: SessionState, hashes: readonly string[], askNode: boolean): Promise<Set<string>> {
    return askNode && options.workspace.node ? this.#parts.storage.content.lacking(scopeOf(id), hashes) : new Set();
  }

  #history(session: SessionState): TreeSource {
    const getPack = async (hashes: readonly string[]): Promise<Uint8Array> =>
      (await this.#ask(session, { tree: "", hashes: [...hashes] })).pack;
    const chunks = (hashes: string[]): Promise<Uint8Array[]> => readChunks({ getPack }, hashes);
    return { chunks, reader: new TreeReader(chunks) };
  }

  async #carriedInHistory(session: SessionState): Promise<Carried> {
    const { roots } = await this.#ask(session, { tree: "", hashes: [] });
    return this.#parts.storage.carried.ofHistory(session.id, this.#history(session), roots);
  }

  async #ask({ id, options }: SessionState, request: Pick<HistoryRequest, "tree" | "hashes">): Promise<HistoryReply> {
    const { node: name, dir } = options.workspace;
    const node = (await readNodes(this.#parts.store.sql)).find((node) => node.name === name);
    // Not `unavailable`, which a client would go on retrying.
    const away = new BatonError("conflict", `This history of ${dir} is kept only on ${name}, which is offline.`);
    if (node?.standing !== "live") throw away;
    return this.#parts.askNode(node.id, { ...request, sessionId: id, dir }).catch((error) => {
      throw hasCode(error, "unavailable") ? away : error;
    });
  }
}
