import { hash } from "node:crypto";
import { mkdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { replaceFileSync } from "@baton/config/replace-file";
import type { FileEntry } from "@baton/protocol";
import { lstat, realPath, unlessGone } from "../disk/disk.ts";
import type { Conflict } from "./context.ts";

interface Stored {
  /** Of the directory and of its `.git`, where it has one. */
  identity: [directory: string, git: string];
  /** `savedAtMs` is the time of the user's file at the conflict. */
  conflicts: (Conflict & { savedAtMs: number | undefined })[];
  /** Only where the cluster could not be given it. */
  base?: FileEntry[] | undefined;
}

/** Where a home keeps the records of one session's directories. */
export function recordsOf(home: string, sessionId: string): string {
  return join(home, "pulls", sessionId);
}

/** What this machine remembers of a directory that a session's files came from, or were pulled into. */
export class DirectoryRecord {
  readonly #root: string;
  readonly #file: string;
  readonly #stored: Stored | undefined;

  constructor(home: string, sessionId: string, root: string) {
    this.#root = realPath(root);
    this.#file = join(recordsOf(home, sessionId), `${hash("sha256", this.#root).slice(0, 32)}.json`);
    this.#stored = JSON.parse(unlessGone(() => readFileSync(this.#file, "utf8")) || "null") ?? undefined;
  }

  /** False for a directory that last met the session under 0.1.0, or through another home. */
  get exists(): boolean {
    return this.#stored !== undefined;
  }

  /** Whether another directory has taken the place of the remembered one, as after a fresh clone. */
  get isReplaced(): boolean {
    const now = identityOf(this.#root);
    return this.#stored?.identity.some((before, part) => before && now[part] && before !== now[part]) ?? false;
  }

  get base(): FileEntry[] | undefined {
    return this.#stored?.base;
  }

  /** The paths of the conflicts that were open at the last `save`, and are not any more. */
  get resolvedConflicts(): string[] {
    const open = new Set(this.openConflicts.map(({ path }) => path));
    return (this.#stored?.conflicts ?? []).map(({ path }) => path).filter((path) => !open.has(path));
  }

  /** A conflict ends when its `.baton-theirs` is deleted. If it has none, it ends when the file is saved or deleted. */
  get openConflicts(): Conflict[] {
    return (this.#stored?.conflicts ?? [])
      .filter(({ path, theirsPath, savedAtMs }) =>
        theirsPath
          ? this.#savedAt(theirsPath) !== undefined
          : savedAtMs !== undefined && savedAtMs === this.#savedAt(path),
      )
      .map(({ savedAtMs: _, ...conflict }) => conflict);
  }

  /** `save`, unless this very directory is remembered already. */
  remember(): void {
    if (this.#stored?.identity.join() !== identityOf(this.#root).join()) this.save();
  }

  /** Notes that the directory, as it is now, holds the session's files. */
  save(conflicts: readonly Conflict[] = this.openConflicts, base?: FileEntry[]): void {
    const stored: Stored = {
      identity: identityOf(this.#root),
      conflicts: conflicts.map((conflict) => ({ ...conflict, savedAtMs: this.#savedAt(conflict.path) })),
      base,
    };
    mkdirSync(dirname(this.#file), { recursive: true, mode: 0o700 });
    replaceFileSync(this.#file, JSON.stringify(stored));
  }

  #savedAt(path: string): number | undefined {
    return lstat(join(this.#root, path))?.mtimeMs;
  }
}

/** An inode's number is soon used again, so its time of birth goes with it. A `.git` file doesn't count: git replaces it. */
function identityOf(root: string): Stored["identity"] {
  const of = (path: string): string => {
    const stats = lstat(path);
    return stats?.isDirectory() ? `${stats.ino} ${stats.birthtimeMs}` : "";
  };
  return [of(root), of(join(root, ".git"))];
}
