import {
  type Assignment,
  type Attachment,
  type BlobStore,
  type BodyOf,
  blobStoreOver,
  limits,
  loadAttachment,
  storeAttachment,
  type ToolOutcome,
} from "@baton/protocol";
import { type LeftBehind, leftBehind, readWorkspaceFile, type Tree } from "@baton/workspace";
import type { Link } from "../link/link.ts";
import { saveAttachment } from "./attachments.ts";
import { markedArrival, type Prepared, type Storage, type Taken } from "./workspace.ts";
import type { Workspaces } from "./workspaces.ts";

/** All that a runner does with its session's files. */
export interface SessionFiles {
  readonly root: string;
  /** Makes the directory match the log, if it doesn't yet. */
  prepare(): Promise<Prepared>;
  /** `changed` lists the paths that were written, if they are known. */
  checkpoint(changed?: string[]): Promise<Taken>;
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

function blobsOf(link: Link, sessionId: string, lost: AbortSignal): BlobStore {
  return blobStoreOver(sessionId, (path, body) => link.transfer(path, body, lost));
}

function storageOf(link: Link, sessionId: string, { lost, onProgress }: Holder): Storage {
  return {
    lost,
    blobs: blobsOf(link, sessionId, lost),
    onProgress: (activity, doneBytes, totalBytes): void => {
      if (totalBytes > limits.blobBytes) onProgress({ type: "progress", activity, doneBytes, totalBytes });
    },
    readTree: async (tree): Promise<Tree> => {
      const { entries } = await link.call("readTree", { sessionId, tree }, lost);
      return new Map(entries.map((entry) => [entry.path, entry]));
    },
  };
}

/** Files on this machine's disk, with their checkpoints at the coordinator. */
export function filesOnDisk(home: string, workspaces: Workspaces, link: Link): NodeFiles {
  function open(assignment: Assignment, holder: Holder): SessionFiles {
    const { id = "", parentId = "", workspace: { kind } = {} } = assignment.session ?? {};
    const ownerId = kind === "shared" ? parentId : id;
    const { workspace, close } = workspaces.open(ownerId, assignment);
    const { root } = workspace;
    const storage = storageOf(link, ownerId, holder);
    const blobs = blobsOf(link, id, holder.lost);
    return {
      root,
      prepare: () => workspace.prepare(assignment, storage),
      checkpoint: (changed) => workspace.checkpoint(storage, changed),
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
    purge: (id) => workspaces.purge(id),
  };
}
