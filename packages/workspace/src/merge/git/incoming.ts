import type { Staging } from "../../content/staging.ts";
import type { Origins } from "../../git/origins.ts";
import type { Git } from "../../git/run.ts";
import type { MergeContext } from "../context.ts";
import { type Checkout, headRefOf, readCheckout, type Sources } from "./checkout.ts";
import { Graft } from "./graft.ts";
import { IncomingObjects } from "./incoming-objects.ts";
import { RefNames } from "./ref-names.ts";
import type { Stash, StoredRepository, Tips } from "./stored.ts";

export interface ArrivalContext extends MergeContext {
  /** Begins the names of the branches that arrive. */
  branch: string;
}

/** One of the agent's repositories, and the user's that it is brought into. */
export interface RepositoryPair {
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

/** What the agent did in a repository, with every object fetched, and named as in the user's. */
export interface Incoming extends RepositoryPair {
  objects: IncomingObjects;
  names: RefNames;
  theirs: Checkout;
  base: Checkout;
  /** `delivered` is what the last pull brought under that name. */
  refs: Map<string, { object: string; delivered: string | undefined }>;
  stashes: Stash[];
  /** Refs that reach objects which neither side has, as after a shallow fetch. */
  incomplete: string[];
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

/** Changes nothing in the user's repository. Resolves to the reason if nothing can be brought. */
export async function readIncoming(
  pair: RepositoryPair,
  context: ArrivalContext,
  staging: Staging,
): Promise<Incoming | string> {
  const { git, stored, tips, baseStored, baseTips, prefix, origins } = pair;
  const objects = await IncomingObjects.open(git, stored, context, staging);
  const start = origins?.get("HEAD")?.whole;
  if (start && !(await git.commitOf(start))) return `your repository lacks ${start.slice(0, 7)}, which they build on`;
  const graft = origins && new Graft(objects, prefix, origins);
  const sources: Sources = { objects, graft };

  const news = newsOf(stored, tips, baseTips);
  const theirs =
    (await objects.fetch(news.stashes.map(({ commit }) => commit))) &&
    (await readCheckout(sources, { ...stored, tree: context.theirs, tips }, staging.part("theirs")));
  if (!theirs) return "the agent's copy of the repository lacks objects that yours lacks too";
  const before = baseStored && baseTips && { ...baseStored, tree: context.base, tips: baseTips };
  const base = before && (await readCheckout(sources, before, staging.part("base")));

  const translate = async (object: string, ref: string): Promise<string> =>
    graft ? graft.ref(object, ref, headRefOf(tips)) : object;
  const refs: Incoming["refs"] = new Map();
  const incomplete: string[] = [];
  const areAllWhole = await objects.fetch([...news.refs.values()]);
  for (const [ref, object] of news.refs) {
    // Notes are filed under the names of commits, which a subdirectory's don't keep.
    if (graft && ref.startsWith("refs/notes/")) continue;
    if (!areAllWhole && !(await objects.fetch([object]))) {
      incomplete.push(ref);
      continue;
    }
    const last = baseTips?.refs.get(ref);
    const delivered = last && (!graft || (await objects.fetch([last]))) ? await translate(last, ref) : undefined;
    refs.set(ref, { object: await translate(object, ref), delivered });
  }
  const stashes: Stash[] = [];
  for (const { commit, message } of news.stashes) {
    stashes.push({ commit: graft ? await graft.stash(commit, headRefOf(tips)) : commit, message });
  }
  const names = new RefNames(objects.git, context.destination.dryRun);
  return { ...pair, objects, names, theirs, base: base ?? nothingCheckedOut, refs, stashes, incomplete };
}

const nothingCheckedOut: Checkout = { head: undefined, staged: new Map() };
