import { asLines, parentsFirst, readObjects, rewriteCommit, writeObject } from "../../git/objects.ts";
import type { Origins } from "../../git/origins.ts";
import type { IncomingObjects } from "./incoming-objects.ts";

const latin1 = { encoding: "latin1" } as const;

/** Turns commits of a subdirectory's own repository into commits of the whole one. Each run gives the same commits. */
export class Graft {
  readonly #objects: IncomingObjects;
  readonly #steps: string[];
  readonly #origins: Origins;
  readonly #grafted = new Map<string, string>();

  constructor(objects: IncomingObjects, prefix: string, origins: Origins) {
    this.#objects = objects;
    this.#steps = Buffer.from(prefix).toString("latin1").split("/");
    this.#origins = origins;
  }

  /** A subdirectory that has no commit yet stands on the whole repository's. */
  async head(tip: string | undefined, ref: string): Promise<string | undefined> {
    return tip ? this.commit(tip, ref) : this.#startOf(ref);
  }

  /** `ref` is the name that the commit has, which tells what it was built on. */
  async commit(tip: string, ref: string): Promise<string> {
    const known = this.#wholeOf(tip, ref);
    if (known) return known;
    const { git, directory } = this.#objects;
    const ends = [...this.#origins.values()].flatMap(({ own }) => own ?? []).concat([...this.#grafted.keys()]);
    const input = asLines([tip, ...ends.map((commit) => `^${commit}`)]);
    const graph = parentsFirst(await git.lines(["rev-list", "--parents", "--ignore-missing", "--stdin"], { input }));
    const texts = await readObjects(git, [...graph.keys()]);
    for (const [commit, ownParents] of graph) {
      const text = texts.get(commit) ?? "";
      const parents = ownParents.flatMap((parent) => this.#wholeOf(parent, ref) ?? []);
      const start = this.#startOf(ref);
      const { kept, around } = await this.#reconcile(parents.length > 0 || !start ? parents : [start]);
      const tree = await this.#replace(around, this.#steps, treeOf(text));
      this.#grafted.set(commit, writeObject(directory, "commit", rewriteCommit(text, tree, kept), commit));
    }
    return this.#grafted.get(tip) as string;
  }

  /** A stash's third parent holds the untracked files, and nothing else. */
  async stash(commit: string, ref: string): Promise<string> {
    const { git, directory } = this.#objects;
    const textOf = async (name: string): Promise<string> => (await readObjects(git, [name])).get(name) ?? "";
    const text = await textOf(commit);
    const [head = "", index = "", untracked] = await git.lines(["rev-parse", `${commit}^@`]);
    const onto = await this.commit(head, ref);
    const rebuild = async (from: string, around: string | undefined, parents: string[]): Promise<string> => {
      const tree = await this.#replace(around, this.#steps, treeOf(from));
      return writeObject(directory, "commit", rewriteCommit(from, tree, parents), commit);
    };
    const parents = [onto, await rebuild(await textOf(index), onto, [onto])];
    if (untracked) parents.push(await rebuild(await textOf(untracked), undefined, []));
    return rebuild(text, onto, parents);
  }

  /** A tag keeps its message, and loses its signature. */
  async ref(object: string, ref: string, headRef: string): Promise<string> {
    const { git, directory } = this.#objects;
    const commit = await git.commitOf(object);
    if (!commit) return object;
    const whole = await this.commit(commit, this.#origins.has(ref) ? ref : headRef);
    if (commit === object) return whole;
    const text = ((await readObjects(git, [object])).get(object) ?? "")
      .replace(/^object \w+\ntype \w+/, `object ${whole}\ntype commit`)
      .replace(/^-----BEGIN [A-Z ]*SIGNATURE-----.*/ms, "");
    return writeObject(directory, "tag", text, object);
  }

  /** The whole repository's tree at `commit`, with this one as the subdirectory. */
  tree(tree: string, commit: string | undefined): Promise<string> {
    return this.#replace(commit, this.#steps, tree);
  }

  #startOf(ref: string): string | undefined {
    return (this.#origins.get(ref) ?? this.#origins.get("HEAD"))?.whole;
  }

  #wholeOf(commit: string, ref: string): string | undefined {
    const origin = [ref, "HEAD", commit].map((name) => this.#origins.get(name)).find((found) => found?.own === commit);
    return origin?.whole ?? this.#grafted.get(commit);
  }

  /**
   * The agent merged only the subdirectory. A parent with changes of its own elsewhere is left out, since naming it
   * would undo those in every later merge. `around` is the parent whose other directories the commit gets.
   */
  async #reconcile([first, ...others]: string[]): Promise<{ kept: string[]; around: string | undefined }> {
    if (!first) return { kept: [], around: undefined };
    const { git } = this.#objects;
    const outside = (commit: string): Promise<string> => this.#replace(commit, this.#steps, undefined);
    const kept = [first];
    let around = first;
    for (const other of others) {
      const fork = await git.ask(["merge-base", around, other]);
      const [ours, theirs, before] = [await outside(around), await outside(other), fork && (await outside(fork))];
      if (ours === before) around = other;
      if (ours === before || theirs === before || theirs === ours) kept.push(other);
    }
    return { kept, around };
  }

  async #replace(tree: string | undefined, [name, ...rest]: string[], inner: string | undefined): Promise<string> {
    const { git } = this.#objects;
    const empty = await git.emptyTree();
    if (name === undefined) return inner ?? empty;
    const entries = tree ? (await git.run(["ls-tree", "-z", tree], latin1)).split("\0").filter(Boolean) : [];
    const old = entries.find((entry) => entry.slice(entry.indexOf("\t") + 1) === name);
    const replaced = await this.#replace(/^040000 tree (\w+)/.exec(old ?? "")?.[1], rest, inner);
    const all = [
      ...entries.filter((entry) => entry !== old),
      ...(replaced === empty ? [] : [`040000 tree ${replaced}\t${name}`]),
    ];
    return git.run(["mktree", "-z", "--missing"], { ...latin1, input: all.map((entry) => `${entry}\0`).join("") });
  }
}

function treeOf(commit: string): string {
  return /^tree (\w+)/.exec(commit)?.[1] ?? "";
}
