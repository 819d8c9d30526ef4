import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { lstat, unlessGone } from "../../disk/disk.ts";
import { asLines } from "../objects.ts";
import type { Git } from "../run.ts";

const live = new Set<string>();

function remove(path: string): void {
  live.delete(path);
  rmSync(path, { recursive: true, force: true });
}

// Nothing closes a tracker, so its directories go when it is collected, or when the process ends.
const whenCollected = new FinalizationRegistry(remove);
const removeAll = (): void => live.forEach(remove);

/** A temporary directory in which parts of a repository are rebuilt. Each update writes only what changed. */
export class ExportDirectory {
  readonly path: string;
  #files = new Set<string>();
  /** Objects that the packs hold, with all that they reach. */
  readonly #packed = new Set<string>();

  constructor(parent: string) {
    mkdirSync(parent, { recursive: true });
    this.path = mkdtempSync(join(parent, "baton-git-"));
    for (const name of ["objects/pack", "refs/heads"]) mkdirSync(this.at(name), { recursive: true });
    if (!process.listeners("exit").includes(removeAll)) process.on("exit", removeAll);
    live.add(this.path);
    whenCollected.register(this, this.path);
  }

  at(name: string): string {
    return join(this.path, name);
  }

  get exists(): boolean {
    return lstat(this.at("objects/pack")) !== undefined;
  }

  /** Replaces the files of the last call. Text is Latin-1. */
  setFiles(files: ReadonlyMap<string, string>): void {
    for (const name of this.#files) {
      if (!files.has(name)) rmSync(this.at(name), { force: true });
    }
    this.#files = new Set(files.keys());
    for (const [name, text] of files) {
      const file = this.at(name);
      if (lstat(file)?.isDirectory()) rmSync(file, { recursive: true });
      if (unlessGone(() => readFileSync(file, "latin1")) === text) continue;
      mkdirSync(dirname(file), { recursive: true });
      writeFileSync(file, text, "latin1");
    }
  }

  /** Adds a pack with what these objects reach and the earlier packs lack. Nothing unreachable is copied. */
  async pack(git: Git, objects: Iterable<string>, isPartialClone: boolean): Promise<void> {
    const wanted = [...new Set(objects)].filter((name) => !this.#packed.has(name));
    if (wanted.length === 0) return;
    const known = await git.lines(["cat-file", "--batch-check=%(objectname)"], { input: asLines(this.#packed) });
    const input = asLines([...wanted, ...known.filter((line) => !line.endsWith("missing")).map((name) => `^${name}`)]);
    const missing = isPartialClone ? ["--missing=allow-any"] : [];
    const base = this.at("objects/pack/pack");
    for (const name of await git.lines(["pack-objects", "--revs", "-q", "--non-empty", ...missing, base], { input })) {
      // The mark tells git that what this pack names and lacks is no damage.
      if (isPartialClone) writeFileSync(`${base}-${name}.promisor`, "");
    }
    for (const name of wanted) this.#packed.add(name);
  }
}
