import { dirname, join } from "node:path";
import type { Ignore } from "ignore";
import { lstat, pathInside, readSettings } from "../disk/disk.ts";
import type { Pacer } from "../disk/pacer.ts";
import { readGlobalExcludes, readUserFile, settingOf } from "../git/config.ts";
import { openRepository, type Repository, readTracked, type Tracked } from "../git/repository.ts";
import { stepsTo } from "../tree.ts";
import { compilePatterns, ignoredBy, type Layer, type Rules, rulesInside } from "./ignore-rules.ts";

/** What decides, in one directory, which names are ignored. */
export interface Scope {
  rules: Rules;
  repository?: Repository & { worktree: string };
  /** What ignores the directory itself, if it was entered only for something tracked or carried inside. */
  ignored?: Layer;
}

/** Builds scopes from the files on disk. Compiled patterns and parsed indexes last from one scan to the next. */
export class Scopes {
  #patterns = new Map<string, Ignore>();
  #lastPatterns = new Map<string, Ignore>();
  #tracked = new Map<string, Tracked>();
  #lastTracked = new Map<string, Tracked>();

  /** Begins a scan, and forgets what the last one didn't use. */
  refresh(): void {
    [this.#lastPatterns, this.#patterns] = [this.#patterns, new Map()];
    [this.#lastTracked, this.#tracked] = [this.#tracked, new Map()];
  }

  /** The scope that a root inherits from a repository around it. One that ignores the root has no say in it. */
  above(root: string): Scope {
    let top = root;
    let repository = openRepository(top);
    while (!repository && top !== dirname(top)) {
      top = dirname(top);
      repository = openRepository(top);
    }
    if (!repository || top === root) return { rules: [] };
    let scope = this.ofRepository(top, repository, true);
    let directory = top;
    for (const step of stepsTo(pathInside(top, root) ?? "")) {
      scope = this.withIgnoreFile(scope, directory, true);
      directory = join(top, step);
      if (ignoredBy(scope.rules, directory, true)) return { rules: [] };
      scope = { ...scope, rules: rulesInside(scope.rules, directory) };
    }
    return scope;
  }

  /** No outer rule reaches into a repository. */
  ofRepository(worktree: string, repository: Repository, local = false): Scope {
    const bare: Scope = { rules: [], repository: { ...repository, worktree } };
    const global = this.#add(bare, worktree, readGlobalExcludes(worktree, repository.config), true);
    return this.#add(global, worktree, readUserFile(join(repository.commonDir, "info/exclude")), local);
  }

  withIgnoreFile(scope: Scope, directory: string, local = false): Scope {
    const file = join(directory, ".gitignore");
    // Git doesn't follow a link here either.
    return lstat(file)?.isFile() ? this.#add(scope, directory, readSettings(file), local) : scope;
  }

  /** Whether git tracks this path, or one inside it. */
  async tracks({ repository }: Scope, absolute: string, pacer: Pacer): Promise<boolean> {
    if (!repository) return false;
    const { gitDir, worktree } = repository;
    const tracked = this.#tracked.get(gitDir) ?? (await readTracked(repository, this.#lastTracked.get(gitDir), pacer));
    this.#tracked.set(gitDir, tracked);
    const path = pathInside(worktree, absolute) ?? "";
    // On macOS the index holds composed accents, whatever the disk holds.
    return tracked.paths.has(path) || tracked.paths.has(path.normalize());
  }

  #add(scope: Scope, directory: string, text: string, local: boolean): Scope {
    if (!/^[^#\r\n]/m.test(text)) return scope;
    const ignoreCase = settingOf(scope.repository?.config ?? [], "core.ignorecase") === "true";
    const key = `${ignoreCase}${text}`;
    const patterns = this.#patterns.get(key) ?? this.#lastPatterns.get(key) ?? compilePatterns(text, ignoreCase);
    this.#patterns.set(key, patterns);
    return { ...scope, rules: [{ directory, patterns, local }, ...scope.rules] };
  }
}
