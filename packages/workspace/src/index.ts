export { type LeftBehind, leftBehind } from "./checkpoint/left-behind.ts";
export { type Checkpoint, Tracker } from "./checkpoint/tracker.ts";
export { readWorkspaceFile } from "./checkpoint/workspace-file.ts";
export { diffTrees, type FileDiff } from "./diff.ts";
export { type BringBackOptions, type BringBackReport, bringBack } from "./merge/bring-back.ts";
export { describeMerge } from "./merge/describe-merge.ts";
export { restore } from "./restore/restore.ts";
export { applyChanges, differingPaths, type ReadonlyTree, type Tree } from "./tree.ts";
