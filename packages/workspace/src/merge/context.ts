import type { BlobStore } from "@baton/protocol";
import type { OnProgress, ReadonlyTree } from "../tree.ts";
import type { Destination } from "./destination.ts";

export interface Conflict {
  path: string;
  /** Completes "Kept your version: …". */
  reason: string;
  /** Where the agent's version is. Absent if the agent deleted the file. */
  theirsPath?: string;
}

export interface MergeContext {
  base: ReadonlyTree;
  theirs: ReadonlyTree;
  blobs: BlobStore;
  destination: Destination;
  /** Where temporary directories go. */
  scratchDir: string;
  /** Those of earlier merges that the user has not resolved. */
  openConflicts?: readonly Conflict[] | undefined;
  /** The paths of those that the user has resolved since the last merge. */
  resolvedConflicts?: readonly string[] | undefined;
  onProgress?: OnProgress | undefined;
}
