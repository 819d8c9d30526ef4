export { type BringBackOptions, type BringBackReport, bringBack } from "./bring-back.ts";
export { describeMerge } from "./describe-merge.ts";
export { diffTrees, type FileDiff } from "./diff.ts";
export { type LeftBehind, leftBehind } from "./left-behind.ts";
export { restore } from "./restore.ts";
export { type Checkpoint, Tracker } from "./tracker.ts";
export { applyChanges, differingPaths, type ReadonlyTree, type Tree } from "./tree.ts";
export { readWorkspaceFile } from "./workspace-file.ts";
