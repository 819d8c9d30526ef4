export interface BranchReport {
  /** The repository's directory. The root is the empty path. */
  repository: string;
  /**
   * - `fast_forwarded`: the commits are on `branch`, and on the user's own branch too.
   * - `branch`: they are on `branch` alone, for `reason`.
   * - `created`: the repository is new in this directory.
   * - `skipped`: they were not brought, for `reason`.
   */
  outcome: "fast_forwarded" | "branch" | "created" | "skipped";
  branch?: string;
  commit?: string;
  reason?: string;
  /** Where a copy of a skipped repository was put. */
  copyAt?: string;
}

/** What else of a repository came home. */
export type ExtraReport = { repository: string } & (
  | { kind: "tag" | "notes"; name: string; arrivedAs: string }
  | { kind: "stash"; message: string }
  /** `branch` is set if they could not be staged beside the user's own, and are a commit there. */
  | { kind: "staged"; files: number; branch?: string }
  /** The agent went to another branch, and made no commit there. */
  | { kind: "switch"; theirs: string; ours: string }
  | { kind: "lfs"; files: number }
);

export interface GitReport {
  branches: BranchReport[];
  extras: ExtraReport[];
}

export interface ConflictPaths {
  open: readonly string[];
  /** Since the last merge. */
  resolved: readonly string[];
}

/** What one of the agent's repositories brings, in two steps. */
export interface Arrival {
  /** Runs before any file changes: what the agent stashed leaves the user's files, and must be safe by then. */
  beforeFiles?(report: GitReport): Promise<void>;
  afterFiles?(report: GitReport, conflicts: ConflictPaths): Promise<void>;
}
