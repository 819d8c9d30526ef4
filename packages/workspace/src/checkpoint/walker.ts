import { isUtf8 } from "node:buffer";
import { readdirSync, readlinkSync, type Stats } from "node:fs";
import { readdir } from "node:fs/promises";
import { homedir } from "node:os";
import { dirname, relative } from "node:path";
import { BatonError } from "@baton/protocol";
import { lstat, pathInside, realPath, type Source, unlessGone } from "../disk/disk.ts";
import type { Pacer } from "../disk/pacer.ts";
import { isDatabase } from "../disk/sqlite.ts";
import { asStandalone, withoutCredentials } from "../git/config.ts";
import { openRepository, parseGitFile, pointsBack, type Repository } from "../git/repository.ts";
import { childOf, parentOf, type ReadonlyTree } from "../tree.ts";
import { ignoredBy, rulesInside } from "./ignore-rules.ts";
import { type Scope, Scopes } from "./scope.ts";
import { type Carry, compileCarry } from "./workspace-file.ts";

export interface Visitor {
  pacer: Pacer;
  /** A path that a checkpoint holds. */
  found(source: Source, stats: Stats): void;
  /** A top-most path that it doesn't. */
  skipped?(path: string, stats: Stats | undefined): void;
  /** A lock or half-written file of a git command, which would jam git on another machine. */
  transient?(path: string): void;
}

/** A directory that takes this much room lists too many names for one slice of the event loop. */
const largeDirectoryBytes = 128 * 1024;
const transientInGit = /\.lock$|^tmp_(obj|pack|idx)_|^gc\.pid$/;
const sharedByWorktrees = /^(objects|refs|packed-refs|config|info|hooks|shallow|lfs|reftable)$/;
const ownedByWorktree = /^(?!commondir$|gitdir$|locked$|refs$|config\.worktree$)/;

/** Decides which paths under a root a checkpoint holds. It reads names and settings, and no content. */
export class Walker {
  readonly root: string;
  readonly neverCopy: ReadonlySet<string>;
  readonly #insideNeverCopy: boolean;
  readonly #tree: ReadonlyTree;
  readonly #scopes = new Scopes();
  readonly #directories = new Map<string, Scope>();
  #carry: Carry | undefined;

  /** `tree` is the last checkpoint. No ignore rule drops what it holds, since that would pass for a deletion. */
  constructor(root: string, neverCopy: readonly string[], tree: ReadonlyTree, _cacheDir?: string) {
    this.root = realPath(root);
    refuseHome(this.root);
    const excluded = neverCopy.map(realPath);
    this.neverCopy = new Set(excluded.flatMap((path) => pathInside(this.root, path) ?? []));
    if (this.neverCopy.has("")) {
      throw new BatonError("invalid", `${root} holds Baton's own data, which is never copied. Use another directory.`);
    }
    this.#insideNeverCopy = excluded.some((path) => pathInside(path, this.root) !== undefined);
    this.#tree = tree;
  }

  async walk(visitor: Visitor, carry: readonly string[]): Promise<void> {
    const stats = lstat(this.root);
    if (!stats?.isDirectory()) {
      throw new BatonError("not_found", `The directory ${this.root} is missing. Put it back, or mount its disk.`);
    }
    this.#carry = await compileCarry(carry);
    this.#scopes.refresh();
    this.#directories.clear();
    const scope = this.#insideNeverCopy ? { rules: [] } : this.#scopes.above(this.root);
    await this.#enter(visitor, { path: "", absolute: this.root }, stats, scope);
  }

  /** Whether a walk has listed this directory. */
  knows(directory: string): boolean {
    return this.#directories.has(directory);
  }

  /** Walks one path of a known directory, by the rules that the last walk found there. */
  async revisit(visitor: Visitor, path: string, stats: Stats): Promise<void> {
    const scope = this.#directories.get(parentOf(path));
    if (scope) await this.#visit(visitor, { path, absolute: `${this.root}/${path}` }, stats, scope);
  }

  async #enter(visitor: Visitor, directory: Source, stats: Stats, outer: Scope): Promise<boolean> {
    const { absolute } = directory;
    const names = await list(absolute, stats);
    const repository = names.includes(".git") ? openRepository(absolute) : undefined;
    let scope = outer;
    // An ignored repository counts only as a submodule, or if it came with the checkpoint.
    if (repository && (!outer.ignored || (await this.#isKept(visitor, directory, outer)))) {
      scope = this.#scopes.ofRepository(absolute, repository);
    }
    if (!scope.ignored && names.includes(".gitignore")) scope = this.#scopes.withIgnoreFile(scope, absolute);
    this.#directories.set(directory.path, scope);
    const bare = names.includes("HEAD") && names.includes("objects");
    let holdsAny = false;
    const held = new Set<string>();
    for (const name of names) {
      if (visitor.pacer.due) await visitor.pacer.rest();
      const child = sourceIn(directory, name);
      if (bare && name === "config") child.rewrite = withoutCredentials;
      const childStats = lstat(child.absolute);
      if (!childStats) {
        // Node decodes a name that isn't UTF-8 into one that doesn't exist.
        if (name.includes("\uFFFD")) visitor.skipped?.(child.path, undefined);
      } else if (name === ".git" && (!scope.ignored || this.#carry?.covers(child.path))) {
        await this.#visitDotGit(visitor, child, childStats, repository);
        holdsAny = true;
      } else if (/-(journal|wal|shm)$/.test(name) && isDatabase(child.absolute.replace(/-\w+$/, ""))) {
        // A journal follows if its database does. SQLite rebuilds the index in `-shm`.
        if (!name.endsWith("-shm") && held.has(name.replace(/-\w+$/, ""))) visitor.found(child, childStats);
      } else if (await this.#visit(visitor, child, childStats, scope)) {
        held.add(name);
        holdsAny = true;
      }
    }
    return holdsAny;
  }

  /** Resolves to whether the path is held. */
  async #visit(visitor: Visitor, source: Source, stats: Stats, scope: Scope): Promise<boolean> {
    const { path, absolute } = source;
    const isDirectory = stats.isDirectory();
    const ignored = scope.ignored ?? ignoredBy(scope.rules, absolute, isDirectory);
    const allowed = !this.neverCopy.has(path) && canTravel(absolute, stats);
    let held = allowed && (!ignored || this.#carry?.covers(path) || (await this.#isKept(visitor, source, scope)));
    if (isDirectory && (held || (allowed && this.#carry?.reaches(path)))) {
      const inner = ignored ? { ...scope, ignored } : { ...scope, rules: rulesInside(scope.rules, absolute) };
      held = (await this.#enter(visitor, source, stats, inner)) || held;
    }
    if (held) visitor.found(ignored ? { ...source, ignored: true } : source, stats);
    else visitor.skipped?.(path, stats);
    return Boolean(held);
  }

  /** Whether an ignored path is held all the same. */
  async #isKept(visitor: Visitor, { path, absolute }: Source, scope: Scope): Promise<boolean> {
    return this.#tree.has(path) || this.#scopes.tracks(scope, absolute, visitor.pacer);
  }

  async #visitDotGit(
    visitor: Visitor,
    source: Source,
    stats: Stats,
    repository: Repository | undefined,
  ): Promise<void> {
    if (stats.isDirectory() || !repository) return this.#visitGit(visitor, source, stats);
    const { gitDir, commonDir } = repository;
    if (pathInside(this.root, commonDir) !== undefined) {
      // A linked worktree names its git directory by an absolute path, which is wrong on any other machine.
      const pointer = Buffer.from(`gitdir: ${relative(dirname(source.absolute), gitDir)}\n`).toString("latin1");
      return visitor.found({ ...source, rewrite: (text) => (parseGitFile(text)?.[0] === "/" ? pointer : text) }, stats);
    }
    if (!pointsBack(repository, dirname(source.absolute))) return visitor.skipped?.(source.path, stats);
    // The repository lies outside the root, so it travels as an ordinary .git directory.
    const parts = new Map<string, string>();
    for (const name of readdirSync(commonDir)) if (sharedByWorktrees.test(name)) parts.set(name, commonDir);
    for (const name of readdirSync(gitDir)) if (ownedByWorktree.test(name) && !parts.has(name)) parts.set(name, gitDir);
    for (const [name, absolute] of parts) {
      const child = sourceIn({ path: source.path, absolute }, name);
      if (name === "config") child.rewrite = asStandalone;
      await this.#visitGit(visitor, child, lstat(child.absolute));
    }
    const gitDirStats = lstat(gitDir);
    if (gitDirStats) visitor.found({ path: source.path, absolute: gitDir }, gitDirStats);
  }

  /** Nothing in a git directory is ignored. */
  async #visitGit(visitor: Visitor, source: Source, stats: Stats | undefined): Promise<void> {
    if (!stats || this.neverCopy.has(source.path) || !canTravel(source.absolute, stats)) return;
    visitor.found(source, stats);
    if (!stats.isDirectory()) return;
    for (const name of await list(source.absolute, stats)) {
      if (visitor.pacer.due) await visitor.pacer.rest();
      const child = sourceIn(source, name);
      const childStats = lstat(child.absolute);
      child.rewrite = rewriteInGit(child.path);
      if (childStats?.isFile() && transientInGit.test(name)) visitor.transient?.(child.path);
      else await this.#visitGit(visitor, child, childStats);
    }
  }
}

export function rewriteInGit(path: string): Source["rewrite"] {
  return /(^|\/)\.git\/(.+\/)?(config(\.worktree)?|FETCH_HEAD)$/.test(path) ? withoutCredentials : undefined;
}

function sourceIn(directory: Source, name: string): Source {
  return { path: childOf(directory.path, name), absolute: `${directory.absolute}/${name}`, rewrite: undefined };
}

async function list(directory: string, stats: Stats): Promise<string[]> {
  return stats.size > largeDirectoryBytes ? readdir(directory) : (unlessGone(() => readdirSync(directory)) ?? []);
}

/** Sockets, FIFOs and devices mean nothing on another machine, and a tree holds only UTF-8. */
function canTravel(absolute: string, stats: Stats): boolean {
  if (!stats.isSymbolicLink()) return stats.isFile() || stats.isDirectory();
  const target = unlessGone(() => readlinkSync(absolute, "buffer"));
  return target !== undefined && isUtf8(target);
}

function refuseHome(root: string): void {
  if (pathInside(root, realPath(homedir())) === undefined) return;
  throw new BatonError(
    "invalid",
    `${root} is or holds your home directory, which is never copied. Use a project's directory instead.`,
  );
}
