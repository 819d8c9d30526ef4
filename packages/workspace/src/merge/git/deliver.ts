import type { Staging } from "../../content/staging.ts";
import type { Origins } from "../../git/origins.ts";
import { type Git, GitError } from "../../git/run.ts";
import { childOf, isWithin } from "../../tree.ts";
import type { MergeContext } from "../files.ts";
import { type Checkout, headRefOf, readCheckout, type Sources } from "./checkout.ts";
import { fastForward } from "./fast-forward.ts";
import { Graft } from "./graft.ts";
import { IncomingObjects } from "./incoming-objects.ts";
import { RefNames } from "./ref-names.ts";
import type { GitReport } from "./report.ts";
import { type Changes, changesBetween, mergeStaged, setInIndex, stagedChanges } from "./staged.ts";
import type { Stash, StoredRepository, Tips } from "./stored.ts";

export interface ArrivalContext extends MergeContext {
  /** Begins the names of the branches that arrive. */
  branch: string;
}

export interface Shipment {
  /** The user's repository. */
  git: Git;
  stored: StoredRepository;
  tips: Tips;
  /** Absent for a directory that has never shared a state with the session. */
  baseStored: StoredRepository | undefined;
  baseTips: Tips | undefined;
  /** Where the agent's repository is in the user's. Empty if they are the same. */
  prefix: string;
  /** Set if the agent's repository was made from that subdirectory. */
  origins: Origins | undefined;
}

/** The refs and stashes that the agent made or moved, apart from the branch that it is on. */
function newsOf(stored: StoredRepository, tips: Tips, base: Tips | undefined): Pick<Tips, "refs" | "stashes"> {
  // A linked worktree shares these with the main one, which brings them.
  if (stored.gitDir !== stored.commonDir) return { refs: new Map(), stashes: [] };
  return {
    refs: new Map([...tips.refs].filter(([ref, object]) => ref !== headRefOf(tips) && object !== base?.refs.get(ref))),
    stashes: tips.stashes.filter(({ commit }) => !base?.stashes.some((stash) => stash.commit === commit)),
  };
}

export function hasNews(stored: StoredRepository, tips: Tips, base: Tips | undefined): boolean {
  const { refs, stashes } = newsOf(stored, tips, base);
  return refs.size + stashes.length > 0 || (tips.head !== undefined && tips.head !== base?.head);
}

const nothingCheckedOut: Checkout = { head: undefined, staged: new Map() };

/** Brings one repository's commits, tags, stashes and staged changes into the user's, beside what the user has. */
export class Delivery {
  readonly #shipment: Shipment;
  readonly #context: ArrivalContext;
  readonly #staging: Staging;
  readonly #repository: string;
  readonly #dryRun: boolean;
  #objects!: IncomingObjects;
  #names!: RefNames;
  #theirs = nothingCheckedOut;
  #base = nothingCheckedOut;
  /** From here on, all in terms of the user's repository. */
  readonly #refs = new Map<string, { object: string; delivered: string | undefined }>();
  readonly #stashes: Stash[] = [];

  constructor(shipment: Shipment, context: ArrivalContext, staging: Staging) {
    this.#shipment = shipment;
    this.#context = context;
    this.#staging = staging;
    this.#repository = shipment.stored.worktree;
    this.#dryRun = context.destination.dryRun;
  }

  /** Fetches and translates, and changes nothing. Resolves to the obstacle, if there is one. */
  async prepare(): Promise<string | undefined> {
    const { git, stored, tips, baseStored, baseTips, prefix, origins } = this.#shipment;
    const objects = await IncomingObjects.open(git, stored, this.#context, this.#staging);
    this.#objects = objects;
    this.#names = new RefNames(objects.git, this.#dryRun);
    const start = origins?.get("HEAD")?.whole;
    if (start && !(await git.commitOf(start))) return `your repository lacks ${start.slice(0, 7)}, which they build on`;
    const graft = origins && new Graft(objects, prefix, origins);
    const sources: Sources = { objects, graft };

    const { refs, stashes } = newsOf(stored, tips, baseTips);
    const theirs =
      (await objects.fetch([...refs.values(), ...stashes.map(({ commit }) => commit)])) &&
      (await readCheckout(sources, { ...stored, tree: this.#context.theirs, tips }, this.#staging.part("theirs")));
    if (!theirs) return "the agent's copy of the repository lacks objects that yours lacks too";
    this.#theirs = theirs;
    if (baseStored && baseTips) {
      const base = { ...baseStored, tree: this.#context.base, tips: baseTips };
      this.#base = (await readCheckout(sources, base, this.#staging.part("base"))) ?? nothingCheckedOut;
    }

    const translate = async (object: string, ref: string): Promise<string> =>
      graft ? graft.ref(object, ref, headRefOf(tips)) : object;
    for (const [ref, object] of refs) {
      // Notes are filed under the names of commits, which a subdirectory's don't keep.
      if (graft && ref.startsWith("refs/notes/")) continue;
      const before = baseTips?.refs.get(ref);
      const delivered =
        before && (!graft || (await objects.fetch([before]))) ? await translate(before, ref) : undefined;
      this.#refs.set(ref, { object: await translate(object, ref), delivered });
    }
    for (const { commit, message } of stashes) {
      this.#stashes.push({ commit: graft ? await graft.stash(commit, headRefOf(tips)) : commit, message });
    }
    return undefined;
  }

  /** Brings the objects, and all but HEAD and the index. */
  async bringRefs(report: GitReport): Promise<void> {
    const { git } = this.#shipment;
    const repository = this.#repository;
    await this.#names.load();
    const own = (await git.ask(["log", "--walk-reflogs", "--format=%H", "refs/stash", "--"])) ?? "";
    const stashes = this.#stashes.filter(({ commit }) => !own.includes(commit));
    const { head, stagedCommit } = this.#theirs;
    const objects = [head ?? [], stagedCommit ?? [], [...this.#refs.values()].map(({ object }) => object)].flat();
    if (!this.#dryRun) await this.#objects.keep([...objects, ...stashes.map(({ commit }) => commit)]);

    for (const { commit, message } of stashes) {
      if (!this.#dryRun) await git.run(["update-ref", "--create-reflog", "-m", message, "refs/stash", commit]);
      report.extras.push({ repository, kind: "stash", message });
    }
    for (const [ref, { object, delivered }] of this.#refs) {
      const [, kind = "", name = ""] = /^refs\/(\w+)\/(.+)/.exec(ref) ?? [];
      if (this.#names.get(ref) === object) continue;
      const beside = `${this.#context.branch}-${name}`;
      if (kind === "heads") await this.#bringBranch(report, name, object, delivered);
      else if (
        ![beside, beside.replaceAll("/", "-")].some((other) => this.#names.get(`refs/${kind}/${other}`) === object)
      ) {
        const arrivedAs = (await this.#names.take(ref, object)) ? name : await this.#names.place(kind, beside, object);
        report.extras.push({ repository, kind: kind === "tags" ? "tag" : "notes", name, arrivedAs });
      }
    }
  }

  /** Brings the agent's HEAD as a branch, fast-forwards the user's if it can, and stages what the agent staged. */
  async moveHead(report: GitReport, conflictPaths: readonly string[]): Promise<void> {
    const { prefix, origins } = this.#shipment;
    const git = this.#objects.git;
    const inside = conflictPaths.filter((path) => isWithin(this.#repository, path));
    const conflicts = new Set(
      inside.map((path) =>
        Buffer.from(childOf(prefix, path.slice(childOf(this.#repository, "").length))).toString("latin1"),
      ),
    );
    await this.#names.load();
    const head = await git.commitOf("HEAD");
    const ours = await stagedChanges(git, head);
    const apart = await changesBetween(git, head, this.#theirs.head);
    if (await this.#bringHead(report, { head, ours, apart, conflicts })) {
      for (const path of apart.keys()) ours.delete(path);
      apart.clear();
    }
    const isForeign = prefix !== "" && !origins;
    await this.#bringStaged(report, ours, (path) => !isForeign && !apart.has(path) && !conflicts.has(path));
    if (!this.#dryRun) await git.ask(["update-index", "-q", "--ignore-submodules", "--refresh"]);
  }

  async #bringBranch(report: GitReport, name: string, commit: string, delivered: string | undefined): Promise<void> {
    const wanted = `${this.#context.branch}-${name}`;
    const { baseTips } = this.#shipment;
    // A branch that the agent made counts even with no commit of its own. One that was only fast-forwarded doesn't.
    const isNew = baseTips && !baseTips.refs.has(`refs/heads/${name}`);
    if (!isNew && !(await this.#lacks(commit, "--branches", "--remotes"))) return;
    if ([wanted, wanted.replaceAll("/", "-")].some((other) => this.#names.get(`refs/heads/${other}`) === commit))
      return;
    const branch = await this.#names.place("heads", wanted, commit, delivered);
    const reason = `they are the agent's branch ${name}`;
    report.branches.push({ repository: this.#repository, outcome: "branch", branch, commit, reason });
  }

  /** Resolves to whether the user's branch was fast-forwarded. */
  async #bringHead(
    report: GitReport,
    user: { head: string | undefined; ours: Changes; apart: Changes; conflicts: ReadonlySet<string> },
  ): Promise<boolean> {
    const { stored, tips, baseTips, prefix, origins } = this.#shipment;
    const git = this.#objects.git;
    const commit = this.#theirs.head;
    if (!commit || !tips.head || tips.head === baseTips?.head) return false;
    if (user.head && !(await this.#lacks(commit, user.head))) return false;
    const suffix = stored.gitDir === stored.commonDir ? "" : `-${tips.branch ?? "detached"}`;
    const wanted = this.#context.branch + suffix;
    const current = await git.currentBranch();
    const isOnWanted = current === wanted || current === wanted.replaceAll("/", "-");
    let reason: string | undefined;
    if (prefix && !origins) reason = "the agent began a repository of its own inside yours";
    else if (current !== tips.branch && !isOnWanted) {
      reason = `the agent committed on ${tips.branch ?? "a detached HEAD"}, and you are on ${current ?? "a detached HEAD"}`;
    } else {
      const { head: from, ours: staged, apart: committed, conflicts } = user;
      const stagedBefore = this.#base.staged;
      reason = await fastForward(git, {
        from,
        to: commit,
        committed,
        staged,
        stagedBefore,
        prefix,
        conflicts,
        dryRun: this.#dryRun,
      });
    }
    // An amend replaces what the last pull brought. Work on another branch doesn't.
    const delivered = tips.branch === baseTips?.branch ? this.#base.head : undefined;
    const branch =
      !reason && isOnWanted && current ? current : await this.#names.place("heads", wanted, commit, delivered);
    const outcome = reason ? ({ outcome: "branch", reason } as const) : ({ outcome: "fast_forwarded" } as const);
    report.branches.push({ repository: this.#repository, branch, commit, ...outcome });
    return !reason;
  }

  async #bringStaged(report: GitReport, ours: Changes, isClear: (path: string) => boolean): Promise<void> {
    const repository = this.#repository;
    const { staged: theirs, stagedCommit } = this.#theirs;
    let { entries, staged, unplaced } = mergeStaged({ base: this.#base.staged, ours, theirs }, isClear);
    try {
      if (entries.size > 0 && !this.#dryRun) await setInIndex(this.#objects.git, entries);
    } catch (error) {
      if (!(error instanceof GitError)) throw error;
      [staged, unplaced] = [0, staged + unplaced];
    }
    if (staged > 0) report.extras.push({ repository, kind: "staged", files: staged });
    if (unplaced === 0 || !stagedCommit) return;
    const branch = await this.#names.place("heads", `${this.#context.branch}-staged`, stagedCommit);
    report.extras.push({ repository, kind: "staged", files: unplaced, branch });
  }

  /** Whether none of `tips` reaches the commit. */
  async #lacks(commit: string, ...tips: string[]): Promise<boolean> {
    return (await this.#objects.git.run(["rev-list", "-1", commit, "--not", ...tips, "--"])) !== "";
  }
}
