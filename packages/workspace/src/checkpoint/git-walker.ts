import { readlinkSync, type Stats } from "node:fs";
import { basename, dirname, isAbsolute, relative } from "node:path";
import { lstat, pathInside, type Source } from "../disk/disk.ts";
import { rewriteOf } from "../git/credentials.ts";
import type { Layout, Layouts } from "../git/export/layout.ts";
import { belongsToWorktree, openGitDir, parseGitFile, type Repository } from "../git/repository.ts";
import { childOf, parentOf } from "../tree.ts";
import { canTravel, list, type Visitor } from "./listing.ts";

const transient = /\.lock$|^tmp_(obj|pack|idx)_|^gc\.pid$/;
/** Where a git directory keeps those of its submodules and linked worktrees. */
const mayNest = /^(modules\/.+|worktrees\/[^/]+)$/;

const asItIs = (directory: string): Layout => ({ directory, overrides: new Map(), rewriteConfig: rewriteOf("config") });

/** Walks a workspace's git directories. Nothing in one is ignored. */
export class GitWalker {
  readonly #root: string;
  readonly #neverCopy: ReadonlySet<string>;
  readonly #layouts: Layouts;

  constructor(root: string, neverCopy: ReadonlySet<string>, layouts: Layouts) {
    this.#root = root;
    this.#neverCopy = neverCopy;
    this.#layouts = layouts;
  }

  /** `repository` is undefined for a `.git` that git would not open. */
  async dotGit(visitor: Visitor, source: Source, stats: Stats, repository: Repository | undefined): Promise<void> {
    if (!repository) return this.#visit(visitor, source.path, asItIs(source.absolute), "");
    if (stats.isDirectory()) return this.gitDir(visitor, source.path, repository);
    // On another node an absolute link would lead nowhere, or back into the user's own repository.
    const isAbsoluteLink = stats.isSymbolicLink() && isAbsolute(readlinkSync(source.absolute));
    if (!isAbsoluteLink && pathInside(this.#root, repository.commonDir) !== undefined) {
      // A linked worktree names its git directory by an absolute path, which is wrong on any other machine.
      const target = relative(dirname(source.absolute), repository.gitDir);
      const pointer = Buffer.from(`gitdir: ${target}\n`).toString("latin1");
      return visitor.found({ ...source, rewrite: (text) => (parseGitFile(text)?.[0] === "/" ? pointer : text) }, stats);
    }
    if (visitor.within || !belongsToWorktree(repository)) return visitor.skipped?.(source.path, stats);
    if (!visitor.withoutGit)
      await this.#visit(visitor, source.path, await this.#layouts.ofRepository(repository, true), "");
  }

  async gitDir(visitor: Visitor, path: string, repository: Repository): Promise<void> {
    if (visitor.withoutGit) return;
    // Rebuilding a repository would copy the objects that it borrows, from wherever it says.
    const layout = visitor.within ? asItIs(repository.gitDir) : await this.#layouts.ofRepository(repository, false);
    await this.#visit(visitor, path, layout, "");
  }

  /** A root inside a larger repository gets a `.git` of its own. */
  async subdirectory(visitor: Visitor, repository: Repository): Promise<void> {
    const layout = visitor.withoutGit ? undefined : await this.#layouts.ofSubdirectory(repository, this.#root);
    if (layout) await this.#visit(visitor, ".git", layout, "");
  }

  /** `inner` is the path from the git directory. It is read from `usual`, unless the layout overrides it. */
  async #visit(visitor: Visitor, path: string, layout: Layout, inner: string, usual = layout.directory): Promise<void> {
    if (visitor.pacer.due) await visitor.pacer.rest();
    const { overrides } = layout;
    const absolute = overrides.has(inner) ? overrides.get(inner) : usual;
    const stats = absolute === undefined ? undefined : lstat(absolute);
    if (!absolute || !stats || this.#neverCopy.has(path) || !canTravel(absolute, stats)) return;
    if (!stats.isDirectory()) {
      if (transient.test(basename(path))) return visitor.transient?.(path);
      const rewrite = inner === "config" ? layout.rewriteConfig : rewriteOf(inner);
      return visitor.found({ path, absolute, rewrite }, stats);
    }
    const nested = mayNest.test(inner) ? openGitDir(absolute) : undefined;
    if (nested) return this.gitDir(visitor, path, nested);
    visitor.found({ path, absolute }, stats);
    visitor.entering?.({ path, absolute }, stats);
    const added = [...overrides.keys()].filter((other) => parentOf(other) === inner).map((other) => basename(other));
    for (const name of new Set([...(await list(absolute, stats, visitor.within)), ...added])) {
      await this.#visit(visitor, childOf(path, name), layout, childOf(inner, name), `${absolute}/${name}`);
    }
  }
}
