import { hash } from "node:crypto";
import { dirname, join } from "node:path";
import { StringTable } from "@baton/packs";
import type { Ignore } from "ignore";
import { lstat, pathInside, readSettings } from "../disk/disk.ts";
import { Pacer } from "../disk/pacer.ts";
import { IgnoreCheck } from "../git/check-ignore.ts";
import { readGlobalExcludes, readUserFile, settingOf } from "../git/config.ts";
import { type Repository, readTracked, repositoryAround, type Tracked } from "../git/repository.ts";
import { Git } from "../git/run.ts";
import { stepsTo } from "../tree.ts";
import { compilePatterns, isIgnored, type Rules, rulesInside } from "./ignore-rules.ts";

/** What decides, in one directory, which names are ignored. */
export interface Scope {
  rules: Rules;
  /** Changes when the rules do. */
  signature: string;
  repository?: Repository;
  /** The directory itself is ignored. It was entered for something tracked, carried or following inside. */
  ignored?: boolean;
}

export interface Candidate {
  absolute: string;
  isDirectory: boolean;
}

export const noRules: Scope = { rules: [], signature: "" };

/**
 * Says what is ignored. In a repository git's own answer decides. Baton reads the rules itself only where there is no
 * repository or no git, and to notice that git must be asked again.
 */
export class Scopes {
  #patterns = new Map<string, Ignore>();
  #lastPatterns = new Map<string, Ignore>();
  #tracked = new Map<string, Tracked>();
  #lastTracked = new Map<string, Tracked>();
  /** What git said is ignored, with the rules that held then. It spares most scans starting git. */
  #ignored = new Map<string, string>();
  #lastIgnored = new Map<string, string>();
  readonly #checks = new Map<string, IgnoreCheck>();
  readonly #paths: StringTable;

  /** Most of what git tracks is in the workspace's table of paths already. */
  constructor(paths = new StringTable()) {
    this.#paths = paths;
  }

  /** Begins a scan, and forgets what the last one didn't use. */
  refresh(): void {
    [this.#lastPatterns, this.#patterns] = [this.#patterns, new Map()];
    [this.#lastTracked, this.#tracked] = [this.#tracked, new Map()];
    [this.#lastIgnored, this.#ignored] = [this.#ignored, new Map()];
  }

  /** Ends the git processes that a walk started. */
  close(): void {
    for (const check of this.#checks.values()) check.close();
    this.#checks.clear();
  }

  /** The scope that a root inherits from a repository around it. It inherits none if that repository ignores it. */
  async above(root: string, pacer: Pacer): Promise<Scope> {
    const repository = repositoryAround(root);
    if (!repository || repository.worktree === root) return noRules;
    let scope = this.ofRepository(repository);
    for (const step of stepsTo(pathInside(repository.worktree, root) ?? "")) {
      const directory = join(repository.worktree, step);
      scope = this.withIgnoreFile(scope, dirname(directory));
      if (directory === root && (await this.ignoredAmong(scope, [{ absolute: root, isDirectory: true }], pacer)).size) {
        return noRules;
      }
      scope = this.inside(scope, directory);
    }
    return scope;
  }

  /** No outer rule reaches into a repository. */
  ofRepository(repository: Repository): Scope {
    const { worktree, gitDir, commonDir, config } = repository;
    // An `includeIf` may depend on the branch, or on a remote.
    const bare = { rules: [], signature: readSettings(join(gitDir, "HEAD")) + JSON.stringify(config), repository };
    const global = this.#add(bare, worktree, readGlobalExcludes(worktree, config));
    return this.#add(global, worktree, readUserFile(join(commonDir, "info/exclude")));
  }

  withIgnoreFile(scope: Scope, directory: string): Scope {
    const file = join(directory, ".gitignore");
    // Git doesn't follow a link here either.
    return lstat(file)?.isFile() ? this.#add(scope, directory, readSettings(file)) : scope;
  }

  inside(scope: Scope, directory: string): Scope {
    if (this.seemsIgnored(scope, { absolute: directory, isDirectory: true })) return { ...scope, ignored: true };
    return { ...scope, rules: rulesInside(scope.rules, directory) };
  }

  /** By Baton's own reading of the rules, whether or not git tracks the path. */
  seemsIgnored(scope: Scope, { absolute, isDirectory }: Candidate): boolean {
    return scope.ignored || isIgnored(scope.rules, absolute, isDirectory);
  }

  /** Those of one directory's paths that are ignored. A tracked path never is. */
  async ignoredAmong<Path extends Candidate>(scope: Scope, paths: Path[], pacer: Pacer): Promise<Set<Path>> {
    const { repository, signature } = scope;
    if (!repository || paths.length === 0) return new Set(paths.filter((path) => this.seemsIgnored(scope, path)));
    const tracked = await this.#trackedIn(repository, pacer);
    const keyOf = ({ absolute, isDirectory }: Path): string => (isDirectory ? `${absolute}/` : absolute);
    const nameOf = ({ absolute }: Path): string => absolute.slice(repository.worktree.replace(/\/$/, "").length + 1);
    const ignored = new Set<Path>();
    const unknown: Path[] = [];
    await pacer.each(paths, (path) => {
      // On macOS the index holds composed accents, whatever the disk holds.
      if (tracked.has(nameOf(path)) || tracked.has(nameOf(path).normalize())) return;
      if ((this.#ignored.get(keyOf(path)) ?? this.#lastIgnored.get(keyOf(path))) === signature) ignored.add(path);
      else unknown.push(path);
    });
    const answers = unknown.length > 0 ? await this.#checkIn(repository).ask(unknown.map(nameOf)) : [];
    for (const [index, path] of unknown.entries()) {
      if (answers?.[index] ?? this.seemsIgnored(scope, path)) ignored.add(path);
    }
    for (const path of ignored) this.#ignored.set(keyOf(path), signature);
    return ignored;
  }

  async #trackedIn(repository: Repository, pacer: Pacer): Promise<Tracked["paths"]> {
    const { gitDir } = repository;
    const tracked =
      this.#tracked.get(gitDir) ?? (await readTracked(repository, this.#lastTracked.get(gitDir), this.#paths, pacer));
    this.#tracked.set(gitDir, tracked);
    return tracked.paths;
  }

  #checkIn({ worktree, gitDir }: Repository): IgnoreCheck {
    const check = this.#checks.get(worktree) ?? new IgnoreCheck(new Git(worktree, gitDir));
    this.#checks.set(worktree, check);
    return check;
  }

  #add(scope: Scope, directory: string, text: string): Scope {
    if (!/^[^#\r\n]/m.test(text)) return scope;
    const ignoreCase = settingOf(scope.repository?.config ?? [], "core.ignorecase") === "true";
    const key = `${ignoreCase}${text}`;
    const patterns = this.#patterns.get(key) ?? this.#lastPatterns.get(key) ?? compilePatterns(text, ignoreCase);
    this.#patterns.set(key, patterns);
    const signature = hash("sha1", `${scope.signature}\0${directory}\0${text}`);
    return { ...scope, signature, rules: [{ directory, patterns }, ...scope.rules] };
  }
}

/** The repository that a directory is a part of, without being its top. */
export async function enclosingRepository(root: string): Promise<Repository | undefined> {
  const scopes = new Scopes();
  return (await scopes.above(root, new Pacer()).finally(() => scopes.close())).repository;
}
