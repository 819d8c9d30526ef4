import { basename } from "node:path";
import type { FileEntry } from "@baton/protocol";
import { childOf, parentOf, sameContent, stepsTo } from "../tree.ts";
import type { MergeContext } from "./context.ts";
import type { Content, Destination } from "./destination.ts";

/** Leaves room for the suffix within the 255 bytes that file systems allow a name. */
const maxBesideNameBytes = 230;

/** Writes the agent's version beside the user's, as `NAME.baton-theirs`. */
export class ConflictCopies {
  readonly #context: MergeContext;
  readonly #destination: Destination;
  readonly #contentOf: (entry: FileEntry) => Content;

  constructor(context: MergeContext, contentOf: (entry: FileEntry) => Content) {
    this.#context = context;
    this.#destination = context.destination;
    this.#contentOf = contentOf;
  }

  /**
   * Resolves to the name used: the first that is free, or that holds this version or the last one pulled. A database's
   * `journals` go with it.
   */
  async put(path: string, journals: readonly string[]): Promise<string> {
    const wanted = childOf(this.makeWayTo(parentOf(path)), basename(path));
    for (let attempt = wanted === path ? 1 : 0; ; attempt++) {
      const place = besideName(wanted, attempt);
      let isPlaced = true;
      for (const file of [path, ...journals]) isPlaced &&= await this.#place(file, place + file.slice(path.length));
      if (isPlaced) return place;
    }
  }

  /** Makes `place` the agent's version of `path`, unless it holds something of the user's. */
  async #place(path: string, place: string): Promise<boolean> {
    const { base, theirs, openConflicts } = this.#context;
    const entry = theirs.get(path);
    const there = await this.#destination.look(place);
    if (sameContent(there, entry)) return true;
    const isOutdated =
      sameContent(there, base.get(path)) &&
      openConflicts?.some(({ theirsPath }) => theirsPath && place.startsWith(theirsPath));
    if (there && !isOutdated) return false;
    return this.#destination.replace(place, there, entry && this.#contentOf(entry));
  }

  /** Makes a directory and its parents, and returns its path. One whose name a file or link has is made beside that. */
  makeWayTo(directory: string): string {
    if (this.#destination.kindOf(directory) === "directory") return directory;
    let place = "";
    for (const step of stepsTo(directory)) {
      const wanted = childOf(place, basename(step));
      place = wanted;
      for (let attempt = 1; this.#destination.kindOf(place) === "other"; attempt++) place = besideName(wanted, attempt);
      if (this.#destination.kindOf(place) === "absent") {
        this.#destination.makeDirectory(place, this.#context.theirs.get(step)?.mode ?? 0);
      }
    }
    return place;
  }
}

function besideName(path: string, attempt: number): string {
  if (attempt === 0) return path;
  const name = Buffer.from(basename(path)).toString("utf8", 0, maxBesideNameBytes);
  return childOf(parentOf(path), `${name}.baton-theirs${attempt > 1 ? `-${attempt}` : ""}`);
}
