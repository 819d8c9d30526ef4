import { realpathSync } from "node:fs";
import { join } from "node:path";
import { createPageCache, type PackRecord, readChunks, recordsOf, TreeReader } from "@baton/packs";
import {
  type Assignment,
  type Attachment,
  BatonError,
  type BlobStore,
  type BodyOf,
  blobStoreOver,
  type ContentStore,
  type HistoryReply,
  type HistoryRequest,
  isOutsideAgent,
  limits,
  loadAttachment,
  type PrefetchRequest,
  storeAttachment,
  type ToolOutcome,
  type TreeStep,
} from "@baton/protocol";
import type { Clock } from "@baton/runtime";
import {
  type BringBackReport,
  type LeftBehind,
  leftBehind,
  readWorkspaceFile,
  rewindDirectory,
  type Tree,
} from "@baton/workspace";
import type { Logger } from "pino";
import type { Link } from "../link/link.ts";
import { saveAttachment } from "./attachments.ts";
import type { FixedHistory } from "./fixed-history.ts";
import { PackCache } from "./pack-cache.ts";
import { type AgentState, type Extent, markedArrival, type Prepared, type Storage, type Taken } from "./workspace.ts";
import type { Workspaces } from "./workspaces.ts";

/** The workspace as it was at earlier moments. Only a fixed directory's history is taken here, and kept here. */
export interface SessionHistory {
  /** `isFresh` says that no call of the open turn has run. */
  beginTurn(isFresh: boolean): void;
  /** Wait for this before a side effect. It resolves to a notice if no history can be kept. */
  ready(): Promise<string | undefined>;
  /** Wait for this before the turn's `done`. A turn that ends otherwise is captured when the files are closed. */
  finishTurn(): Promise<void>;
  /** Captures a fixed directory between two turns, as of that record. */
  record(seq: number): Promise<void>;
  /** By a name such as `turn:3`, wherever it is kept. */
  tree(name: string): Promise<Tree>;
  /** The content of those trees. */
  blobs: BlobStore;
}

/** All that a runner does with its session's files. */
export interface SessionFiles {
  readonly root: string;
  readonly history: SessionHistory;
  /** Makes the directory match the log, if it doesn't yet. */
  prepare(): Promise<Prepared>;
  /** Without an extent, any file may have changed. */
  checkpoint(extent?: Extent): Promise<Taken>;
  /** Makes an outside agent's state directory match the log, if it doesn't yet, and adds it to every checkpoint. */
  trackAgent(state: AgentState): Promise<void>;
  tracksAgent(): boolean;
  /** Takes back, or makes again, the changes between trees of the session's history. */
  rewind(steps: TreeStep[]): Promise<BringBackReport>;
  /** What a checkpoint leaves out. */
  leftBehind(): Promise<LeftBehind>;
  /** The command that the workspace wants run after a restore. */
  setupCommand(): Promise<string | undefined>;
  loadAttachment(attachment: Attachment): Promise<Uint8Array>;
  storeAttachment(file: NonNullable<ToolOutcome["images"]>[number]): Promise<Attachment>;
  /** Writes an attachment into the workspace, and returns its path from the root. */
  saveAttachment(attachment: Attachment, bytes: Uint8Array): Promise<string>;
  close(): void;
}

interface Holder {
  /** Aborted when the session is lost. */
  lost: AbortSignal;
  onProgress(progress: BodyOf<"progress">): void;
}

/** The files of all sessions on a node. */
export interface NodeFiles {
  open(assignment: Assignment, holder: Holder): SessionFiles;
  /** The epoch at which the session came to the directory that Baton owns for it here, or 0. */
  arrivalEpoch(sessionId: string): number;
  /** Starts to restore the files of a session that runs elsewhere. */
  prefetch(request: PrefetchRequest, closing: AbortSignal): void;
  readHistory(request: HistoryRequest): Promise<HistoryReply>;
  /** Drops what is cached about a session's files. */
  forget(sessionId: string): void;
  /** Removes what Baton owns of a deleted session. */
  purge(sessionId: string): Promise<void>;
}

/** An id becomes part of a path. */
function checkId(sessionId: string): string {
  if (/^\w+$/.test(sessionId)) return sessionId;
  throw new BatonError("invalid", "That is no session's id.");
}

export interface DiskParts {
  home: string;
  workspaces: Workspaces;
  history: FixedHistory;
  link: Link;
  clock: Clock;
  log: Logger;
}

/** Files on this machine's disk, with their checkpoints at the coordinator. */
export function filesOnDisk({ home, workspaces, history, link, clock, log }: DiskParts): NodeFiles {
  const cache = new PackCache(join(home, "cache/packs"), (err) => log.warn({ err }, "The cache of packs failed"));
  const pages = createPageCache();

  function blobsOf(sessionId: string, lost: AbortSignal): ContentStore {
    return blobStoreOver(sessionId, (path, body) => link.transfer(path, body, lost));
  }

  function storageOf(sessionId: string, { lost, onProgress }: Holder): Storage {
    const stored = cache.around(sessionId, blobsOf(sessionId, lost));
    /** The last small tree, which came with its root. */
    let atHand = new Map<string, PackRecord>();
    const getPack = async (hashes: readonly string[]): Promise<Uint8Array> => {
      const records = hashes.flatMap((hash) => atHand.get(hash) ?? []);
      // A copy, since a thread may take the pack's memory.
      return records.length < hashes.length ? stored.getPack(hashes) : Buffer.concat(records.map(({ bytes }) => bytes));
    };
    const blobs = { ...stored, getPack };
    let warming = false;
    return {
      lost,
      blobs,
      reader: new TreeReader((hashes) => readChunks(blobs, hashes), pages),
      async readRoot(tree): Promise<string | undefined> {
        const { root, pack } = await link.call("readRoot", { sessionId, tree }, lost);
        atHand = new Map(recordsOf(pack).map((record) => [record.hash, record]));
        return root;
      },
      warmSuccessor(): void {
        if (warming) return;
        // A turn that ends sooner than this is not worth it.
        warming = true;
        clock.after(limits.prefetch.everyMs, () => {
          warming = false;
          if (!lost.aborted) link.callOnce("warmSuccessor", { sessionId }).catch(() => {});
        });
      },
      onProgress: (activity, doneBytes, totalBytes): void => {
        if (totalBytes > limits.blobBytes) onProgress({ type: "progress", activity, doneBytes, totalBytes });
      },
    };
  }

  function historyOf(
    { session, control }: Assignment,
    ownerId: string,
    storage: Storage,
  ): SessionHistory & { close(): void } {
    const { id, turn = 0, head = 0 } = session ?? {};
    const fixed = { sessionId: ownerId, dir: control?.workspace?.dir ?? "" };
    const isKeptHere = ownerId === id && control?.workspace?.kind === "fixed";
    // An outside agent may change files without waiting for `ready`.
    const actsUnasked = isOutsideAgent(control?.settings?.agent) || Boolean(control?.settings?.fallback.length);
    const get = async (hashes: readonly string[]): Promise<Uint8Array[]> => {
      const stored = new Set(await history.missing(fixed, hashes));
      const getPack = async (): Promise<Uint8Array> => {
        const here = [...new Set(hashes)].filter((hash) => !stored.has(hash));
        const parts = [
          here.length > 0 && history.read(fixed, here),
          stored.size > 0 && storage.blobs.getPack([...stored]),
        ];
        return Buffer.concat((await Promise.all(parts)).filter((pack) => pack !== false));
      };
      return readChunks({ getPack }, hashes);
    };
    return {
      beginTurn: (isFresh) =>
        isKeptHere ? history.beginTurn(fixed, { turn, seq: head }, isFresh, actsUnasked) : undefined,
      ready: () => history.ready(ownerId),
      finishTurn: async () => (isKeptHere ? history.finishTurn(fixed) : undefined),
      record: async (seq) => (isKeptHere ? history.record(fixed, { turn: turn + 0.5, seq }) : undefined),
      async tree(name): Promise<Tree> {
        const root = await storage.readRoot(name);
        return root === undefined ? history.tree(fixed, name) : storage.reader.tree(root);
      },
      blobs: { get, put: (blobs) => storage.blobs.put(blobs) },
      close: () => (isKeptHere ? history.endTurn(fixed) : undefined),
    };
  }

  function open(assignment: Assignment, holder: Holder): SessionFiles {
    const { id = "", parentId = "", workspace: { kind } = {} } = assignment.session ?? {};
    const ownerId = kind === "shared" ? parentId : id;
    const { workspace, close } = workspaces.open(ownerId, assignment);
    const { root } = workspace;
    const storage = storageOf(ownerId, holder);
    const blobs = blobsOf(id, holder.lost);
    const sessionHistory = historyOf(assignment, ownerId, storage);
    return {
      root,
      history: sessionHistory,
      prepare: () => workspace.prepare(assignment, storage),
      checkpoint: (extent) => workspace.checkpoint(storage, extent),
      // A subagent that shares its parent's files has no trees of its own.
      trackAgent: async (state) => (ownerId === id ? workspace.trackAgent(assignment, storage, state) : undefined),
      tracksAgent: () => workspace.tracksAgent,
      rewind: (steps) =>
        rewindDirectory({
          root,
          steps,
          sessionId: id,
          blobs: sessionHistory.blobs,
          neverCopy: [home],
          keepDir: join(home, "displaced"),
          readStep: ({ from, to }) => Promise.all([sessionHistory.tree(from), sessionHistory.tree(to)]),
        }),
      leftBehind: () => leftBehind({ root, neverCopy: [home] }),
      setupCommand: async () =>
        (await readWorkspaceFile(root, assignment.isGuest ? realpathSync(root) : undefined)).setup,
      loadAttachment: (attachment) => loadAttachment(blobs, attachment),
      storeAttachment: (file) => storeAttachment(blobs, file),
      saveAttachment: (attachment, bytes) => saveAttachment(root, attachment, bytes),
      close(): void {
        if (holder.lost.aborted) workspace.distrust();
        sessionHistory.close();
        close();
      },
    };
  }
  return {
    open,
    arrivalEpoch: (id) => markedArrival(home, id),
    prefetch(request, closing): void {
      const { sessionId, epoch } = request;
      // The request was delayed, and the session has come here since.
      if (markedArrival(home, checkId(sessionId)) > epoch) return;
      const storage = storageOf(sessionId, { lost: closing, onProgress: (): void => {} });
      workspaces
        .prefetch(request, storage)
        .catch((err) => log.debug({ err, sessionId }, "Files were not fetched ahead"));
    },
    async readHistory({ sessionId, dir, tree, hashes }): Promise<HistoryReply> {
      const fixed = { sessionId: checkId(sessionId), dir };
      const nothing = { root: "", pack: new Uint8Array(), roots: [] };
      if (tree) return { ...nothing, root: await history.root(fixed, tree) };
      if (hashes.length > 0) return { ...nothing, pack: await history.read(fixed, hashes) };
      return { ...nothing, roots: await history.roots(fixed) };
    },
    forget: (id) => workspaces.forget(id),
    async purge(id): Promise<void> {
      // Cached pages name the session's files, and aren't kept by session.
      pages.clear();
      await Promise.all([workspaces.purge(id), cache.purge(id), history.purge(id)]);
    },
  };
}
