import type { Stats } from "node:fs";
import { homedir, tmpdir } from "node:os";
import { basename } from "node:path";
import { BatonError } from "@baton/protocol";
import type { CompactTree } from "../compact/trees.ts";
import { lstat, pathInside, realPath, type Source } from "../disk/disk.ts";
import { isDatabase } from "../disk/sqlite.ts";
import { withoutCredentials } from "../git/credentials.ts";
import { Layouts } from "../git/export/layout.ts";
import { openRepository, type Repository } from "../git/repository.ts";
import { childOf, isGitInternal, parentOf } from "../tree.ts";
import { GitWalker } from "./git-walker.ts";
import { canTravel, list, type Visitor } from "./listing.ts";
import { type Candidate, noRules, type Scope, Scopes } from "./scope.ts";
import { type Carry, compileCarry } from "./workspace-file.ts";

export type { Visitor };

interface Child extends Source {
  stats: Stats;
  isDirectory: boolean;
}

/** A directory as the last walk found it. */
interface Listed {
  scope: Scope;
  /** False if it was entered only to look for what is carried. */
  isHeld: boolean;
  /** The path of the bare repository that it is, or is in. */
  bare: string | undefined;
}

const sqliteSuffix = /-(journal|wal|shm)$/;
/** A directory's paths are judged this many at a time, so that a huge one takes little memory. */
const pathsPerBatch = 1000;

/** Decides which paths under a root a checkpoint holds. It reads names and settings, and no content. */
export class Walker {
  readonly root: string;
  readonly neverCopy: ReadonlySet<string>;
  readonly #isOwned: boolean;
  readonly #tree: CompactTree;
  readonly #git: GitWalker;
  readonly #scopes: Scopes;
  readonly #directories = new Map<string, Listed>();
  /** Git directories that are not named `.git`, by path. */
  readonly #gitDirs = new Map<string, Repository>();
  #carry: Carry | undefined;
  #moved: ReadonlySet<string> = new Set();

  /** `tree` is the last checkpoint. No ignore rule drops what it holds, since that would pass for a deletion. */
  constructor(root: string, neverCopy: readonly string[], tree: CompactTree, cacheDir = tmpdir()) {
    this.root = realPath(root);
    refuseHome(this.root);
    const excluded = neverCopy.map(realPath);
    this.neverCopy = new Set(excluded.flatMap((path) => pathInside(this.root, path) ?? []));
    if (this.neverCopy.has("")) {
      throw new BatonError("invalid", `${root} holds Baton's own data, which is never copied. Use another directory.`);
    }
    this.#isOwned = excluded.some((path) => pathInside(path, this.root) !== undefined);
    this.#tree = tree;
    this.#scopes = new Scopes(tree.paths);
    this.#git = new GitWalker(this.root, this.neverCopy, new Layouts(cacheDir, !this.#isOwned));
  }

  /** `moved` are the new names of paths that were following. They are held whatever the rules say. */
  async walk(visitor: Visitor, carry: readonly string[], moved: ReadonlySet<string> = new Set()): Promise<void> {
    const stats = lstat(this.root);
    if (!stats?.isDirectory()) {
      throw new BatonError("not_found", `The directory ${this.root} is missing. Put it back, or mount its disk.`);
    }
    this.#carry = await compileCarry(carry);
    this.#moved = moved;
    this.#scopes.refresh();
    this.#directories.clear();
    this.#gitDirs.clear();
    try {
      // A repository around Baton's home has nothing to do with the workspaces in it.
      const scope = this.#isOwned ? noRules : await this.#scopes.above(this.root, visitor.pacer);
      if (scope.repository && !lstat(`${this.root}/.git`)) await this.#git.subdirectory(visitor, scope.repository);
      const root = { path: "", absolute: this.root, stats, isDirectory: true };
      await this.#enter(visitor, root, { scope, isHeld: true, bare: undefined }, true);
    } finally {
      this.#moved = new Set();
      this.#scopes.close();
    }
  }

  /** Whether a walk has listed this directory. */
  knows(directory: string): boolean {
    return this.#directories.has(directory);
  }

  /** Walks one path of a known directory, by the rules that the last walk found there. */
  async revisit(visitor: Visitor, path: string, stats: Stats): Promise<void> {
    const listed = this.#directories.get(parentOf(path));
    const child = { path, absolute: `${this.root}/${path}`, stats, isDirectory: stats.isDirectory() };
    try {
      if (listed) await this.#visitAll(visitor, [child], listed);
    } finally {
      this.#scopes.close();
    }
  }

  /** Resolves to whether anything in the directory is held. */
  async #enter(visitor: Visitor, directory: Child, outer: Listed, isHeld: boolean): Promise<boolean> {
    const { path, absolute } = directory;
    visitor.entering?.(directory, directory.stats);
    const names = await list(absolute, directory.stats, visitor.within);
    const hasGit = names.includes(".git") && (await this.#holdsGitOf(visitor, directory, outer));
    const repository = hasGit ? repositoryIn(absolute, visitor) : undefined;
    let scope = repository ? this.#scopes.ofRepository(repository) : outer.scope;
    if (!repository && path) scope = this.#scopes.inside(scope, absolute);
    if (names.includes(".gitignore")) scope = this.#scopes.withIgnoreFile(scope, absolute);
    const listed = { scope, isHeld, bare: names.includes("HEAD") && names.includes("objects") ? path : outer.bare };
    this.#directories.set(path, listed);
    const gitDir =
      repository?.gitDir === repository?.commonDir && repository && pathInside(this.root, repository.gitDir);
    if (gitDir && !isGitInternal(gitDir)) this.#gitDirs.set(gitDir, repository);

    const children: Child[] = [];
    let holdsAny = hasGit;
    for (const name of names) {
      if (children.length === pathsPerBatch && (await this.#visitAll(visitor, children.splice(0), listed)))
        holdsAny = true;
      if (visitor.pacer.due) await visitor.pacer.rest();
      const source = { path: childOf(path, name), absolute: `${absolute}/${name}` };
      const stats = lstat(source.absolute);
      // Node decodes a name that isn't UTF-8 into one that doesn't exist.
      if (!stats && name.includes("\uFFFD")) visitor.skipped?.(source.path, undefined);
      if (!stats) continue;
      if (name === ".git" && hasGit) await this.#git.dotGit(visitor, source, stats, repository);
      else if (name === ".git" || this.neverCopy.has(source.path) || !canTravel(source.absolute, stats)) {
        visitor.skipped?.(source.path, stats);
      } else children.push({ path: source.path, absolute: source.absolute, stats, isDirectory: stats.isDirectory() });
    }
    return (await this.#visitAll(visitor, children, listed)) || holdsAny;
  }

  /** Whether a path is held even if it is ignored. */
  #isExempt(path: string): boolean {
    return this.#tree.has(path) || this.#moved.has(path) || (this.#carry?.covers(path) ?? false);
  }

  /** An ignored repository counts only as a submodule, if it is carried, or if it was following. */
  async #holdsGitOf(visitor: Visitor, directory: Child, outer: Listed): Promise<boolean> {
    const path = childOf(directory.path, ".git");
    if (path === ".git" || this.#isExempt(path)) return true;
    return outer.isHeld && (await this.#scopes.ignoredAmong(outer.scope, [directory], visitor.pacer)).size === 0;
  }

  /** Those of one directory's paths that a checkpoint leaves out. */
  async #ignoredAmong<Path extends Source & Candidate>(
    visitor: Visitor,
    paths: Path[],
    listed: Listed,
  ): Promise<Set<Path>> {
    const fresh = paths.filter(({ path }) => !this.#isExempt(path));
    return listed.isHeld ? this.#scopes.ignoredAmong(listed.scope, fresh, visitor.pacer) : new Set(fresh);
  }

  /** Resolves to whether any of these paths of one directory is held. */
  async #visitAll(visitor: Visitor, children: Child[], listed: Listed): Promise<boolean> {
    const ignored = await this.#ignoredAmong(visitor, children, listed);
    let holdsAny = false;
    for (const child of children) {
      if (visitor.pacer.due) await visitor.pacer.rest();
      const { path, absolute, stats } = child;
      const repository = this.#gitDirs.get(path);
      let isHeld = !ignored.has(child);
      if (repository) await this.#git.gitDir(visitor, path, repository);
      else if (child.isDirectory) {
        if (isHeld || this.#carry?.reaches(path))
          isHeld = (await this.#enter(visitor, child, listed, isHeld)) || isHeld;
      } else if (sqliteSuffix.test(path) && isDatabase(absolute.replace(sqliteSuffix, ""))) {
        // A journal follows if its database does. SQLite rebuilds the index in `-shm`.
        if (path.endsWith("-shm")) continue;
        const database = { path: path.replace(sqliteSuffix, ""), absolute: absolute.replace(sqliteSuffix, "") };
        isHeld = (await this.#ignoredAmong(visitor, [{ ...database, isDirectory: false }], listed)).size === 0;
      }
      holdsAny ||= isHeld;
      if (repository) continue;
      if (isHeld) visitor.found(this.#sourceOf(child, listed), stats);
      else visitor.skipped?.(path, stats);
    }
    return holdsAny;
  }

  #sourceOf(child: Child, { scope, bare }: Listed): Source {
    const { path, absolute, stats } = child;
    const known = this.#tree.get(path);
    // It matters only for a file that has grown, or that can't be read any more.
    const mayFail = known?.kind === "file" && (known.size < stats.size || !(stats.mode & 0o400));
    const holdsUrls = bare !== undefined && (/^(config|FETCH_HEAD)$/.test(basename(path)) || isLogOf(bare, path));
    return {
      path,
      absolute,
      rewrite: holdsUrls ? withoutCredentials : undefined,
      ignored: mayFail && this.#scopes.seemsIgnored(scope, child),
    };
  }
}

/** A `.git` that leads out of a sealed root is held as the plain file or link that it is. */
function repositoryIn(directory: string, { within }: Visitor): Repository | undefined {
  const repository = openRepository(directory);
  const leaves = (path: string): boolean => within !== undefined && pathInside(within, path) === undefined;
  return repository && [repository.gitDir, repository.commonDir].some(leaves) ? undefined : repository;
}

function isLogOf(gitDir: string, path: string): boolean {
  return path.startsWith(childOf(gitDir, "logs/"));
}

function refuseHome(root: string): void {
  if (pathInside(root, realPath(homedir())) === undefined) return;
  throw new BatonError(
    "invalid",
    `${root} is or holds your home directory, which is never copied. Use a project's directory instead.`,
  );
}
