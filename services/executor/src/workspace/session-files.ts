import { join } from "node:path";
import { createPageCache, readChunks, TreeReader } from "@baton/packs";
import {
  type Assignment,
  type Attachment,
  type BodyOf,
  blobStoreOver,
  type ContentStore,
  limits,
  loadAttachment,
  storeAttachment,
  type ToolOutcome,
} from "@baton/protocol";
import { type LeftBehind, leftBehind, readWorkspaceFile } from "@baton/workspace";
import type { Logger } from "pino";
import type { Link } from "../link/link.ts";
import { saveAttachment } from "./attachments.ts";
import { PackCache } from "./pack-cache.ts";
import { type AgentState, type Extent, markedArrival, type Prepared, type Storage, type Taken } from "./workspace.ts";
import type { Workspaces } from "./workspaces.ts";

/** All that a runner does with its session's files. */
export interface SessionFiles {
  readonly root: string;
  /** Makes the directory match the log, if it doesn't yet. */
  prepare(): Promise<Prepared>;
  /** Without an extent, any file may have changed. */
  checkpoint(extent?: Extent): Promise<Taken>;
  /** Makes an outside agent's state directory match the log, if it doesn't yet, and adds it to every checkpoint. */
  trackAgent(state: AgentState): Promise<void>;
  tracksAgent(): boolean;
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
  /** Drops what is cached about a session's files. */
  forget(sessionId: string): void;
  /** Removes what Baton owns of a deleted session. */
  purge(sessionId: string): Promise<void>;
}

export interface DiskParts {
  home: string;
  workspaces: Workspaces;
  link: Link;
  log: Logger;
}

/** Files on this machine's disk, with their checkpoints at the coordinator. */
export function filesOnDisk({ home, workspaces, link, log }: DiskParts): NodeFiles {
  const cache = new PackCache(join(home, "cache/packs"), (err) => log.warn({ err }, "The cache of packs failed"));
  const pages = createPageCache();

  function blobsOf(sessionId: string, lost: AbortSignal): ContentStore {
    return blobStoreOver(sessionId, (path, body) => link.transfer(path, body, lost));
  }

  function storageOf(sessionId: string, { lost, onProgress }: Holder): Storage {
    const blobs = cache.around(sessionId, blobsOf(sessionId, lost));
    return {
      lost,
      blobs,
      reader: new TreeReader((hashes) => readChunks(blobs, hashes), pages),
      readRoot: async (tree) => (await link.call("readRoot", { sessionId, tree }, lost)).root,
      onProgress: (activity, doneBytes, totalBytes): void => {
        if (totalBytes > limits.blobBytes) onProgress({ type: "progress", activity, doneBytes, totalBytes });
      },
    };
  }

  function open(assignment: Assignment, holder: Holder): SessionFiles {
    const { id = "", parentId = "", workspace: { kind } = {} } = assignment.session ?? {};
    const ownerId = kind === "shared" ? parentId : id;
    const { workspace, close } = workspaces.open(ownerId, assignment);
    const { root } = workspace;
    const storage = storageOf(ownerId, holder);
    const blobs = blobsOf(id, holder.lost);
    return {
      root,
      prepare: () => workspace.prepare(assignment, storage),
      checkpoint: (extent) => workspace.checkpoint(storage, extent),
      // A subagent that shares its parent's files has no trees of its own.
      trackAgent: async (state) => (ownerId === id ? workspace.trackAgent(assignment, storage, state) : undefined),
      tracksAgent: () => workspace.tracksAgent,
      leftBehind: () => leftBehind({ root, neverCopy: [home] }),
      setupCommand: async () => (await readWorkspaceFile(root)).setup,
      loadAttachment: (attachment) => loadAttachment(blobs, attachment),
      storeAttachment: (file) => storeAttachment(blobs, file),
      saveAttachment: (attachment, bytes) => saveAttachment(root, attachment, bytes),
      close(): void {
        if (holder.lost.aborted) workspace.distrust();
        close();
      },
    };
  }
  return {
    open,
    arrivalEpoch: (id) => markedArrival(home, id),
    forget: (id) => workspaces.forget(id),
    purge: async (id) => void (await Promise.all([workspaces.purge(id), cache.purge(id)])),
  };
}
