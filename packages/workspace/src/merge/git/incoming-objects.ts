import { mkdirSync } from "node:fs";
import type { FileEntry } from "@baton/protocol";
import type { Staging } from "../../content/staging.ts";
import { withFile } from "../../disk/disk.ts";
import { asLines } from "../../git/objects.ts";
import type { Git } from "../../git/run.ts";
import type { ReadonlyTree } from "../../tree.ts";
import { filesIn, objectFiles, type StoredRepository } from "./stored.ts";

/** The agent's objects, held beside the user's repository until git has checked them. */
export class IncomingObjects {
  /** The user's repository, which also sees these objects, and writes new ones among them. */
  readonly git: Git;
  readonly directory: string;
  readonly #own: Git;
  readonly #staging: Staging;
  /** What is not fetched yet: first what is new since the base, then the rest. */
  readonly #batches: FileEntry[][];

  private constructor(own: Git, git: Git, staging: Staging, batches: FileEntry[][]) {
    this.git = git;
    this.directory = staging.at("objects");
    this.#own = own;
    this.#staging = staging;
    this.#batches = batches;
  }

  static async open(
    own: Git,
    { commonDir }: Pick<StoredRepository, "commonDir">,
    { base, theirs }: { base: ReadonlyTree; theirs: ReadonlyTree },
    staging: Staging,
  ): Promise<IncomingObjects> {
    mkdirSync(staging.at("objects"));
    const files = filesIn(theirs, commonDir, objectFiles);
    const isOld = ({ path }: FileEntry): boolean => base.has(`${commonDir}/${path}`);
    const batches = [files.filter((file) => !isOld(file)), files.filter(isOld)];
    return new IncomingObjects(own, await own.withObjectsIn(staging.at("objects")), staging, batches);
  }

  /** Fetches until all that these objects reach is here. False if the agent's repository lacks some of it too. */
  async fetch(objects: readonly string[]): Promise<boolean> {
    while (!(await isWhole(this.git, objects))) {
      // The user's repository may lack what the base has: git pruned it, or an earlier pull had no use for it.
      const batch = this.#batches.shift();
      if (!batch) return false;
      await this.#staging.fetch(batch);
    }
    return true;
  }

  /** Through a pack, so that git checks each object against its name before the user's repository has it. */
  async keep(objects: readonly string[]): Promise<void> {
    if (await isWhole(this.#own, objects)) return;
    const known = [...(await this.#own.refs()).values()].map((object) => `^${object}`);
    const input = asLines([...objects, ...known]);
    const pack = this.#staging.at("pack");
    await withFile(pack, "w", (stdout) =>
      this.git.run(["pack-objects", "--revs", "--stdout", "-q", allowPromised], { input, stdout }),
    );
    // Without the mark, git would take what these commits lack for damage.
    const lacksPromised = (await this.git.ask(reachable, { input: asLines(objects) })) === undefined;
    const args = ["index-pack", "--stdin", "--fsck-objects", ...(lacksPromised ? ["--promisor"] : [])];
    await withFile(pack, "r", (stdin) => this.#own.run(args, { stdin }));
    await this.#own.run(connectivity, { input: asLines(objects) });
  }
}

/** A partial clone may lack what its remote has. In any other repository this allows nothing. */
const allowPromised = "--missing=allow-promisor";
const reachable = ["rev-list", "--objects", "--quiet", "--stdin", "--not", "--all"];
const connectivity = [...reachable, allowPromised];

async function isWhole(git: Git, objects: readonly string[]): Promise<boolean> {
  if (objects.length === 0) return true;
  const input = asLines(objects);
  // With `--missing`, newer versions of git pass over a starting point that is absent.
  const found = await git.ask(["cat-file", "--batch-check"], { input });
  if (found === undefined || / missing$/m.test(found)) return false;
  return (await git.ask(connectivity, { input })) !== undefined;
}
