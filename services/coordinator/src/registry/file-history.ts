import { chunkOf, emptyRoot, TreeReader } from "@baton/packs";
import { BatonError, type RewindPlan_File, type TreeStep } from "@baton/protocol";
import { changesAlong, netChanges } from "@baton/workspace";
import type { SessionEdit } from "../session/edit.ts";
import { changeFiles } from "../session/files.ts";
import { needsConsent } from "../session/history/fork.ts";
import type { SessionState } from "../session/state.ts";
import type { FileReader } from "../storage/file-reader.ts";
import { requireUnexpired, type Storage } from "../storage/storage.ts";

/** What rewinding and forking need of a session's files, whether they are stored or only on a directory's node. */
export class FileHistory {
  readonly #storage: Storage;
  readonly #files: FileReader;

  constructor(storage: Storage, files: FileReader) {
    this.#storage = storage;
    this.#files = files;
  }

  /** The steps that change anything, and the files that they change. Throws if a tree can't be had. */
  async compare(session: SessionState, steps: TreeStep[]): Promise<{ steps: TreeStep[]; files: RewindPlan_File[] }> {
    const changing: { names: TreeStep; roots: TreeStep }[] = [];
    for (const names of steps) {
      const [from, to] = await Promise.all([
        this.#files.open(session, names.from),
        this.#files.open(session, names.to),
      ]);
      if (!to.isStored && session.files.site !== "home") {
        const { node } = session.options.workspace;
        throw new BatonError("conflict", `Those files never left ${node}. Move the session back there first.`);
      }
      if (from.root !== to.root) changing.push({ names, roots: { from: from.root, to: to.root } });
    }
    const reader = new TreeReader(async (hashes) => {
      const pages: Uint8Array[] = [];
      for await (const records of this.#files.records(session, hashes, true)) pages.push(...records.map(chunkOf));
      return pages;
    });
    const changes = await changesAlong(
      changing.map(({ roots }) => roots),
      ({ from, to }) => reader.difference(from, to),
    );
    return { steps: changing.map(({ names }) => names), files: netChanges(changes) };
  }

  /** Resolves to what gives a fork the source's files as of the end of a turn. */
  async prepareFork(
    source: SessionState,
    { turn, forkId, copyDirectory }: { turn: number; forkId: string; copyDirectory: boolean },
  ): Promise<(fork: SessionEdit, nowMs: number) => void> {
    const name = `turn:${turn}`;
    const { root, isStored } = await this.#files.open(source, name);
    if (!isStored && !copyDirectory) throw needsConsent(source);
    const expiresAtMs = this.#storage.expiryOfChecks();
    if (!isStored) await this.#files.copyTo(source, name, forkId);
    // The files that a session starts with are stored as of halfway to its first turn.
    const throughTurn = Math.max(turn, 0.5);
    return (fork, nowMs): void => {
      if (!isStored) requireUnexpired(expiresAtMs, nowMs);
      // Any of the source's history that is only on its node is not the fork's, and must not pass for no files.
      if (source.options.workspace.node)
        changeFiles(fork, { kind: "set", tree: "current", root: null }, { turn: 0, seq: 0 });
      changeFiles(fork, { kind: "fork", from: source.id, throughTurn });
      for (const tree of isStored ? [] : ["current", "start", "base"]) {
        changeFiles(fork, { kind: "set", tree, root }, { turn: throughTurn });
      }
      fork.session.files.treeVersion = root === emptyRoot ? 0 : 1;
    };
  }
}
