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
/** Settings from outside a repository that its commits depend on. Other line ends would make every file look changed. */
const personalSettings = ["user.name", "user.email", "core.autocrlf", "core.eol"];
const tiesToMainWorktree = ["commondir", "gitdir", "locked", "config.worktree"];

/** Plans how each of a workspace's repositories travels, and rebuilds with git the parts that can't as they are. */
export class Layouts {
  readonly #cacheDir: string;
  readonly #addsPersonal: boolean;
  readonly #exports = new Map<string, Export>();
  readonly #personal = new Map<string, Setting[]>();

  /** With `addsPersonal`, a repository takes along its user's personal settings. */
  constructor(cacheDir: string, addsPersonal: boolean) {
    this.#cacheDir = cacheDir;
    this.#addsPersonal = addsPersonal;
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

    // A `.git` needs no `core.worktree`, and one that names this machine's path would send git there.
    const isPlain = standalone || gitDir === join(repository.worktree, ".git");
    const dropped = [
      "storage",
      ...(isPlain ? ["worktree"] : []),
      ...(standalone ? ["bare"] : []),
      ...(hasNewRefs ? ["refstorage"] : []),
    ];
    const personal = Buffer.from(formatConfig(isLinked ? [] : await this.#personalSettingsOf(repository))).toString(
      "latin1",
    );
    const rewriteConfig = (text: string): string =>
      withoutKeys(withoutCredentials(text), dropped.join("|")) + (personal && `\n${personal}`);
    return { directory: gitDir, overrides, rewriteConfig };
  }

  /** Undefined without git. */
  async ofSubdirectory(repository: Repository, root: string): Promise<Layout | undefined> {
    const prefix = pathInside(repository.worktree, root) ?? "";
    const rules = excludesFor(repository, prefix) + attributesFor(repository, prefix);
    const made = await this.#refresh(repository, rules, async (stored) => {
      stored.subdirectory ??= new SubdirectoryExport(stored.directory, prefix);
      const own = repository.config.filter(({ name }) => name === "user.name" || name === "user.email");
      await stored.subdirectory.update(repository, [...own, ...(await this.#personalSettingsOf(repository))]);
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

  /** The personal settings that come from outside the repository's own config. */
  async #personalSettingsOf({ worktree, gitDir, config }: Repository): Promise<Setting[]> {
    const lacking = personalSettings.filter((name) => settingOf(config, name) === undefined);
    if (!this.#addsPersonal || lacking.length === 0) return [];
    const known = this.#personal.get(gitDir);
    if (known) return known;
    const output = await new Git(worktree, gitDir)
      .run(["config", "-z", "--get-regexp", "^(user|core)\\."])
      .catch(() => "");
    const settings = [...output.matchAll(/([^\n\0]*)\n([^\0]*)\0/g)].map(([, name = "", value = ""]) => ({
      name,
      value,
    }));
    const personal = lacking.flatMap((name) => settings.findLast((setting) => setting.name === name) ?? []);
    this.#personal.set(gitDir, personal);
    return personal;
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
