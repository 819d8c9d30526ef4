import { constants, mkdirSync, rmSync } from "node:fs";
import { copyFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { limits } from "@baton/protocol";
import { lstat } from "../../disk/disk.ts";
import { Pacer } from "../../disk/pacer.ts";
import { formatConfig, type Setting } from "../config.ts";
import { lookUp, parentsFirst, readObjects, rewriteCommit, writeObject } from "../objects.ts";
import { formatOrigins, type Origins, originsFile, prefixFile } from "../origins.ts";
import { isPartialClone, type Repository } from "../repository.ts";
import { Git } from "../run.ts";
import type { ExportDirectory } from "./directory.ts";
import { packedRefs } from "./refs.ts";
import { attributesFor, excludesFor } from "./rules-above.ts";

/** The name in the export directory of what serves only to build it. */
export const looseObjects = "loose";

const keptSettings = /^(core\.(repositoryformatversion|filemode|autocrlf|eol)|extensions\.objectformat)$/;

interface Split {
  commit: string;
  tree: string;
}

/**
 * Makes a repository of a subdirectory's own: the commits that changed it, with it as their root. No object of a
 * sibling is in it, and it has no remote, since its commits belong on none.
 */
export class SubdirectoryExport {
  readonly #directory: ExportDirectory;
  readonly #prefix: string;
  /** By commit of the whole repository. Undefined before the subdirectory first exists. */
  readonly #splits = new Map<string, Split | undefined>();
  readonly #origins: Origins = new Map();

  constructor(directory: ExportDirectory, prefix: string) {
    this.#directory = directory;
    this.#prefix = prefix;
    mkdirSync(directory.at(looseObjects));
  }

  async update(repository: Repository, personal: readonly Setting[]): Promise<void> {
    const whole = new Git(repository.worktree, repository.gitDir);
    const git = await whole.withObjectsIn(this.#directory.at(looseObjects));
    const names = [...(await git.refs("refs/heads", "refs/tags", "refs/remotes")).keys(), "HEAD"];
    const commits = await lookUp(
      git,
      names.map((name) => `${name}^{commit}`),
      "commit",
    );
    const head = commits.at(-1);
    // Each gets the limit to itself, so that newer branches can't crowd out HEAD's history.
    if (head) await this.#split(git, [head]);
    await this.#split(
      git,
      commits.flatMap((commit) => commit ?? []),
    );

    const origins = new Map(this.#origins);
    const refs = new Map<string, string>();
    for (const [index, name] of names.entries()) {
      const commit = commits[index];
      const own = commit && this.#splits.get(commit)?.commit;
      if (commit) origins.set(name, { own, whole: commit });
      if (own) refs.set(name, own);
    }
    const branch = await git.currentBranch();
    const headText =
      branch === undefined && refs.has("HEAD") ? refs.get("HEAD") : `ref: refs/heads/${branch ?? "main"}`;
    const tips = [...refs.values()];
    refs.delete("HEAD");
    const settings = [
      ...repository.config.filter(({ name }) => keptSettings.test(name)),
      { name: "core.attributesFile", value: ".git/baton/attributes" },
      ...(isPartialClone(repository) ? [{ name: "remote.origin.promisor", value: "true" }] : []),
      ...personal,
    ];
    const files = {
      HEAD: `${headText}\n`,
      config: formatConfig(settings),
      "packed-refs": packedRefs(refs),
      "info/exclude": excludesFor(repository, this.#prefix),
      "baton/attributes": attributesFor(repository, this.#prefix),
      [prefixFile]: this.#prefix,
      [originsFile]: formatOrigins(origins),
    };
    this.#directory.setFiles(
      new Map(Object.entries(files).map(([name, text]) => [name, Buffer.from(text).toString("latin1")])),
    );
    const staged = await this.#copyIndex(repository);
    await this.#directory.pack(git, [...tips, ...staged], isPartialClone(repository));
    await this.#copyLargeFiles(git, repository);
  }

  /** A commit that leaves the subdirectory as one of its parents had it adds nothing to that parent's history. */
  async #split(git: Git, tips: readonly string[]): Promise<void> {
    const known = tips.filter((tip) => this.#splits.has(tip));
    if (known.length === tips.length) return;
    const input = `${[...tips, ...known.map((tip) => `^${tip}`)].join("\n")}\n`;
    const args = ["rev-list", "--parents", `--max-count=${limits.maxSubdirectoryCommits}`, "--stdin"];
    const graph = [...parentsFirst(await git.lines(args, { input }))].filter(([commit]) => !this.#splits.has(commit));
    const trees = await lookUp(
      git,
      graph.map(([commit]) => `${commit}:${this.#prefix}`),
      "tree",
    );
    const treeOf = new Map(graph.map(([commit], index) => [commit, trees[index]]));
    const mayChange = graph.filter(([commit, parents]) =>
      parents.every((parent) => !treeOf.has(parent) || treeOf.get(parent) !== treeOf.get(commit)),
    );
    const texts = await readObjects(
      git,
      mayChange.map(([commit]) => commit),
    );
    const objects = this.#directory.at(looseObjects);
    await new Pacer().each(graph, ([commit, parents]) => {
      const before = [...new Set(parents.flatMap((parent) => this.#splits.get(parent) ?? []))];
      const tree = treeOf.get(commit) ?? (before.length > 0 ? writeObject(objects, "tree", "", commit) : undefined);
      let split = before.find((parent) => parent.tree === tree);
      const text = texts.get(commit);
      if (!split && tree && text) {
        const rewritten = rewriteCommit(
          text,
          tree,
          before.map((parent) => parent.commit),
        );
        split = { tree, commit: writeObject(objects, "commit", rewritten, commit) };
        this.#origins.set(split.commit, { own: split.commit, whole: commit });
      }
      this.#splits.set(commit, split);
    });
  }

  /** Returns the objects that the new index names. */
  async #copyIndex({ worktree, gitDir }: Repository): Promise<string[]> {
    const args = ["-C", this.#prefix, "--git-dir", gitDir, "ls-files", "--stage", "-t", "-z"];
    const listing = await new Git(worktree, gitDir).run(args, { encoding: "latin1" });
    const entries = [...listing.matchAll(/(\S) ((\d+) (\w+) \d\t([^\0]*)\0)/g)];
    const own = new Git(join(worktree, this.#prefix), this.#directory.path);
    rmSync(this.#directory.at("index"), { force: true });
    const input = entries.map(([, , entry]) => entry).join("");
    await own.run(["update-index", "-z", "--index-info"], { input, encoding: "latin1" });
    const sparse = entries.filter(([, tag]) => tag === "S").map((entry) => `${entry[5]}\0`);
    if (sparse.length > 0) {
      await own.run(["update-index", "--skip-worktree", "-z", "--stdin"], {
        input: sparse.join(""),
        encoding: "latin1",
      });
    }
    // A submodule's commit is in another repository, and a partial clone may lack what it has not checked out.
    return entries.flatMap(([, tag, , mode, object = ""]) => (mode === "160000" || tag === "S" ? [] : object));
  }

  /** The Git LFS objects of the files as they are staged, which a stash or a checkout needs. */
  async #copyLargeFiles(git: Git, { commonDir }: Repository): Promise<void> {
    if (!lstat(join(commonDir, "lfs/objects"))) return;
    const args = ["grep", "--cached", "--no-color", "-hIE", "^oid sha256:[0-9a-f]{64}$", "--", this.#prefix];
    for (const [name, first, second] of ((await git.ask(args)) ?? "").matchAll(/(\w\w)(\w\w)\w{60}$/gm)) {
      const path = `lfs/objects/${first}/${second}/${name}`;
      const copy = this.#directory.at(path);
      if (lstat(copy) || !lstat(join(commonDir, path))) continue;
      mkdirSync(dirname(copy), { recursive: true });
      await copyFile(join(commonDir, path), copy, constants.COPYFILE_FICLONE);
    }
  }
}
