import { readdirSync } from "node:fs";
import { join } from "node:path";
import { lstat, pathInside, readSettings, realPath, unlessGone } from "../../disk/disk.ts";
import { formatConfig, type Setting, settingOf, withoutKeys } from "../config.ts";
import { withoutCredentials } from "../credentials.ts";
import { isPartialClone, type Repository } from "../repository.ts";
import { Git } from "../run.ts";
import { ExportDirectory } from "./directory.ts";
import { refsAsFiles } from "./refs.ts";
import { attributesFor, excludesFor } from "./rules-above.ts";
import { looseObjects, SubdirectoryExport } from "./subdirectory.ts";

/** Where the files of a git directory are read from, so that it works alone on another machine. */
export interface Layout {
  directory: string;
  /** Paths in it that are read from elsewhere or, where undefined, left out. */
  overrides: Map<string, string | undefined>;
  rewriteConfig: ((text: string) => string) | undefined;
}

interface Export {
  directory: ExportDirectory;
  /** The state of the repository that it was made from. */
  fingerprint?: string;
  subdirectory?: SubdirectoryExport;
  /** Top-level names that it provides. */
  names: string[];
}

const sharedByWorktrees = ["objects", "refs", "packed-refs", "config", "info", "hooks", "shallow", "lfs", "reftable"];
const tiesToMainWorktree = ["commondir", "gitdir", "locked", "config.worktree"];

/** Plans how each of a workspace's repositories travels, and rebuilds with git the parts that can't as they are. */
export class Layouts {
  readonly #cacheDir: string;
  readonly #addsIdentity: boolean;
  readonly #exports = new Map<string, Export>();
  readonly #identities = new Map<string, Setting[]>();

  /** With `addsIdentity`, a repository takes along the name and email that its user commits under. */
  constructor(cacheDir: string, addsIdentity: boolean) {
    this.#cacheDir = cacheDir;
    this.#addsIdentity = addsIdentity;
  }

  /** With `standalone`, the git directory lies outside the workspace, and travels as its plain `.git`. */
  async ofRepository(repository: Repository, standalone: boolean): Promise<Layout> {
    const { gitDir, commonDir } = repository;
    const overrides: Layout["overrides"] = new Map();
    const isLinked = gitDir !== commonDir && !standalone;
    if (gitDir !== commonDir && standalone) {
      for (const name of [...sharedByWorktrees, "logs"]) overrides.set(name, join(commonDir, name));
      for (const name of tiesToMainWorktree) overrides.set(name, undefined);
      overrides.set("logs/HEAD", join(gitDir, "logs/HEAD"));
    }
    if (standalone) overrides.set("worktrees", undefined);
    const rebuilt = await this.#rebuild(repository, isLinked);
    for (const name of rebuilt?.names ?? []) overrides.set(name, rebuilt?.directory.at(name));
    const hasNewRefs = rebuilt?.names.includes("refs");
    if (hasNewRefs) overrides.set("reftable", undefined).delete("logs/HEAD");

    const dropped = ["storage", ...(standalone ? ["worktree", "bare"] : []), ...(hasNewRefs ? ["refstorage"] : [])];
    const identity = Buffer.from(formatConfig(isLinked ? [] : await this.#identityOf(repository))).toString("latin1");
    const rewriteConfig = (text: string): string =>
      withoutKeys(withoutCredentials(text), dropped.join("|")) + (identity && `\n${identity}`);
    return { directory: gitDir, overrides, rewriteConfig };
  }

  /** Undefined without git. */
  async ofSubdirectory(repository: Repository, root: string): Promise<Layout | undefined> {
    const prefix = pathInside(repository.worktree, root) ?? "";
    const rules = excludesFor(repository, prefix) + attributesFor(repository, prefix);
    const made = await this.#refresh(repository, rules, async (stored) => {
      stored.subdirectory ??= new SubdirectoryExport(stored.directory, prefix);
      const own = repository.config.filter(({ name }) => name === "user.name" || name === "user.email");
      await stored.subdirectory.update(repository, [...own, ...(await this.#identityOf(repository))]);
    });
    const overrides = new Map([[looseObjects, undefined]]);
    return made && { directory: made.directory.path, overrides, rewriteConfig: withoutCredentials };
  }

  /**
   * Borrowed objects are packed, and so are those behind a link. Refs in the reftable format become files: an older git
   * reads those, and credentials can be taken out of their logs.
   */
  async #rebuild(repository: Repository, isLinked: boolean): Promise<Export | undefined> {
    const { worktree, gitDir, commonDir, config } = repository;
    const isLink = (name: string): boolean => lstat(join(commonDir, name))?.isSymbolicLink() ?? false;
    const borrows =
      !isLinked && (isLink("objects") || /\S/.test(readSettings(join(commonDir, "objects/info/alternates"))));
    const hasOtherRefs = settingOf(config, "extensions.refstorage") === "reftable" || isLink("refs");
    if (!borrows && !hasOtherRefs) return undefined;
    return this.#refresh(repository, "", async (stored) => {
      const git = new Git(worktree, gitDir);
      const files = hasOtherRefs ? await refsAsFiles(git, isLinked) : new Map<string, string>();
      stored.directory.setFiles(files);
      const refNames = hasOtherRefs ? ["refs", "logs", "packed-refs", ...files.keys()] : [];
      stored.names = [...refNames.filter((name) => !name.includes("/")), ...(borrows ? ["objects"] : [])];
      if (!borrows) return;
      const tips = await git.lines(["rev-list", "--all", "--reflog", "--no-walk"]);
      const staged = await git.lines([
        "rev-list",
        "--objects",
        "--no-object-names",
        "--indexed-objects",
        "--missing=allow-any",
      ]);
      const objects = [...tips, ...(await git.refs()).values(), ...staged];
      await stored.directory.pack(git, objects, isPartialClone(repository));
    });
  }

  /** Runs `update` if the repository has changed. Undefined if git is missing, or can't open it. */
  async #refresh(
    repository: Repository,
    otherState: string,
    update: (stored: Export) => Promise<void>,
  ): Promise<Export | undefined> {
    const { worktree, gitDir } = repository;
    const fingerprint = fingerprintOf(repository) + otherState;
    let stored = this.#exports.get(gitDir);
    if (!stored?.directory.exists) {
      if (!(await new Git(worktree, gitDir).works())) return undefined;
      stored = { directory: new ExportDirectory(this.#cacheDir), names: [] };
      this.#exports.set(gitDir, stored);
    }
    if (stored.fingerprint !== fingerprint) await update(stored);
    stored.fingerprint = fingerprint;
    return stored;
  }

  /** The name and email that come from outside the repository's own config. */
  async #identityOf({ worktree, gitDir, config }: Repository): Promise<Setting[]> {
    const lacking = ["user.name", "user.email"].filter((name) => settingOf(config, name) === undefined);
    if (!this.#addsIdentity || lacking.length === 0) return [];
    const known = this.#identities.get(gitDir);
    if (known) return known;
    const output = await new Git(worktree, gitDir).run(["config", "-z", "--get-regexp", "^user\\."]).catch(() => "");
    const settings = [...output.matchAll(/([^\n\0]*)\n([^\0]*)\0/g)].map(([, name = "", value = ""]) => ({
      name,
      value,
    }));
    const identity = lacking.flatMap((name) => settings.findLast((setting) => setting.name === name) ?? []);
    this.#identities.set(gitDir, identity);
    return identity;
  }
}

/** Git replaces these files by renaming, so any change shows in their stamps. */
function fingerprintOf({ gitDir, commonDir }: Repository): string {
  const names = ["HEAD", "index", "config", "packed-refs", "reftable/tables.list", "logs/refs/stash"];
  const refs = realPath(join(commonDir, "refs"));
  const loose = unlessGone(() => readdirSync(refs, { recursive: true, encoding: "utf8" })) ?? [];
  return [
    ...[gitDir, commonDir].flatMap((top) => names.map((name) => join(top, name))),
    ...loose.map((name) => join(refs, name)),
  ]
    .map((path) => {
      const stats = lstat(realPath(path));
      return `${stats?.ino} ${stats?.ctimeMs} ${stats?.size}`;
    })
    .join();
}
