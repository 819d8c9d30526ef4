import type { Git } from "../../git/run.ts";

/** A name, and the one that it gets where a ref of the user's is in the way of its directory. */
export function spellingsOf(name: string): [nested: string, flat: string] {
  return [name, name.replaceAll("/", "-")];
}

/** Gives what arrives a name in the user's repository, and takes none that is the user's. */
export class RefNames {
  readonly #git: Git;
  readonly #refs = new Map<string, string>();
  readonly #dryRun: boolean;

  constructor(git: Git, dryRun: boolean) {
    this.#git = git;
    this.#dryRun = dryRun;
  }

  /** Call before each use: another worktree of the repository may have added names since. */
  async load(): Promise<void> {
    for (const [ref, object] of await this.#git.refs()) this.#refs.set(ref, object);
  }

  get(ref: string): string | undefined {
    return this.#refs.get(ref);
  }

  /**
   * Points `name`, or else a name like it, at an object, and returns the one used. `delivered` is what the last pull
   * put there, which the agent may have amended since.
   */
  async place(kind: string, name: string, object: string, delivered?: string): Promise<string> {
    const isNested =
      name.includes("/") && !this.#refs.has(`refs/${kind}/${name}`) && this.#clashes(`refs/${kind}/${name}`);
    const usual = isNested ? spellingsOf(name)[1] : name;
    for (let attempt = 0; ; attempt++) {
      const candidate = attempt === 0 ? usual : `${usual}-${object.slice(0, 7)}${attempt > 1 ? `-${attempt}` : ""}`;
      if (await this.take(`refs/${kind}/${candidate}`, object, attempt === 0 ? delivered : undefined)) return candidate;
    }
  }

  /** False if the name is the user's. */
  async take(ref: string, object: string, delivered?: string): Promise<boolean> {
    const at = this.#refs.get(ref);
    if (at === object) return true;
    if (at ? !(await this.#mayMove(ref, at, object, delivered)) : this.#clashes(ref)) return false;
    if (!this.#dryRun) await this.#git.run(["update-ref", "-m", "baton: pull", ref, object, at ?? ""]);
    this.#refs.set(ref, object);
    return true;
  }

  /** A tag stays, and so does a branch that the user has checked out or committed on. */
  async #mayMove(ref: string, at: string, object: string, delivered: string | undefined): Promise<boolean> {
    if (ref.startsWith("refs/tags/")) return false;
    if (await this.#git.run(["for-each-ref", "--format=%(worktreepath)", ref])) return false;
    return at === delivered || this.#git.contains(object, at);
  }

  /** A ref can't be a directory of another, nor on many disks differ from one by case alone. */
  #clashes(ref: string): boolean {
    const wanted = `${ref.toLowerCase()}/`;
    for (const other of this.#refs.keys()) {
      const taken = `${other.toLowerCase()}/`;
      if (wanted.startsWith(taken) || taken.startsWith(wanted)) return true;
    }
    return false;
  }
}
