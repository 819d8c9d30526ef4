export { type BringBackOptions, type BringBackReport, bringBack } from "./bring-back.ts";
export { diffTrees, type FileDiff } from "./diff.ts";
export type { BranchReport } from "./git/deliver.ts";
export { type LeftBehind, leftBehind } from "./left-behind.ts";
export type { Conflict } from "./merge/files.ts";
export { type RestoreOptions, restore } from "./restore.ts";
export { type Checkpoint, Tracker, type TrackerOptions } from "./tracker.ts";
export { applyChanges, type OnProgress, type ReadonlyTree, type Tree } from "./tree.ts";
export { readWorkspaceFile, type WorkspaceFile } from "./workspace-file.ts";
