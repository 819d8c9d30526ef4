import type { Blob, FileEntry } from "@baton/protocol";
import { sha256 } from "../format/chunker.ts";
import { averageItems, encodeEntry, encodePage, endsPage, fullPageBytes, type Page, type PageRef } from "./pages.ts";
import { emptyRoot, maxCachedPages, type TreeReader } from "./reader.ts";

export interface Changes {
  changed: ReadonlyMap<string, FileEntry>;
  removed: readonly string[];
}

type SavePage = (bytes: Uint8Array, page: Page) => Promise<string>;

/** Cuts sorted entries into leaves. */
class LeafWriter {
  readonly leaves: PageRef[] = [];
  readonly #save: SavePage;
  #entries: FileEntry[] = [];
  #rows: string[] = [];
  #bytes = 0;

  constructor(save: SavePage) {
    this.#save = save;
  }

  get isBetweenPages(): boolean {
    return this.#rows.length === 0;
  }

  async add(entries: Iterable<FileEntry>): Promise<void> {
    for (const entry of entries) {
      const row = encodeEntry(entry);
      // A huge file's list of chunks gets a page to itself, so that its neighbours' changes don't send it again.
      if (row.length > fullPageBytes) await this.flush();
      this.#entries.push(entry);
      this.#rows.push(row);
      this.#bytes += row.length;
      if (this.#bytes > fullPageBytes || endsPage(entry.path, 0)) await this.flush();
    }
  }

  async flush(): Promise<void> {
    const last = this.#entries.at(-1);
    if (!last) return;
    this.leaves.push([last.path, await this.#save(encodePage("entries", this.#rows), { entries: this.#entries })]);
    [this.#entries, this.#rows, this.#bytes] = [[], [], 0];
  }
}

async function writeBranches(children: readonly PageRef[], level: number, save: SavePage): Promise<PageRef[]> {
  const branches: PageRef[] = [];
  let pages: PageRef[] = [];
  let bytes = 0;
  for (const child of children) {
    const [last] = child;
    pages.push(child);
    bytes += last.length + child[1].length;
    if (child !== children.at(-1) && bytes <= fullPageBytes && !endsPage(last, level)) continue;
    branches.push([last, await save(encodePage("pages", [JSON.stringify(pages).slice(1, -1)]), { pages })]);
    [pages, bytes] = [[], 0];
  }
  return branches;
}

/** A leaf's entries after the changes at these paths. Both lists are sorted. */
function* merge(entries: readonly FileEntry[], paths: string[], changed: Changes["changed"]): Generator<FileEntry> {
  let at = 0;
  for (const path of paths) {
    for (let old = entries[at]; old && old.path <= path; old = entries[++at]) if (old.path < path) yield old;
    const entry = changed.get(path);
    if (entry) yield entry;
  }
  yield* entries.slice(at);
}

/** Applies changes to a stored tree, gives each new page to `onPage`, and resolves to the new root. */
export async function updateTree(
  reader: TreeReader,
  root: string,
  { changed, removed }: Changes,
  onPage: (page: Blob) => Promise<void> | void,
): Promise<string> {
  if (changed.size + removed.length === 0) return root;
  const { leaves, hashes } = await reader.outline(root);
  const cachesLeaves = changed.size <= maxCachedPages * averageItems;
  const save: SavePage = async (bytes, page) => {
    const hash = sha256(bytes);
    if (hashes.has(hash)) return hash;
    if (page.pages || cachesLeaves) reader.remember({ hash, bytes }, page);
    await onPage({ hash, bytes });
    return hash;
  };

  const sorted = [...changed.keys(), ...removed.filter((path) => !changed.has(path))].sort();
  let taken = 0;
  const plan = leaves.map((leaf) => {
    const start = taken;
    while (taken < sorted.length && (leaf === leaves.at(-1) || (sorted[taken] as string) <= leaf[0])) taken++;
    return { leaf, paths: sorted.slice(start, taken) };
  });

  const writer = new LeafWriter(save);
  const touched = reader.leaves(plan.flatMap(({ leaf, paths }) => (paths.length > 0 ? [leaf] : [])));
  for (const { leaf, paths } of plan) {
    if (paths.length === 0 && writer.isBetweenPages) {
      writer.leaves.push(leaf);
      continue;
    }
    // An untouched leaf is read when the one before it has lost the path that ended it.
    const entries: FileEntry[] = (await (paths.length > 0 ? touched : reader.leaves([leaf])).next()).value;
    await writer.add(merge(entries, paths, changed));
  }
  if (leaves.length === 0) await writer.add(merge([], sorted, changed));
  await writer.flush();

  let pages = writer.leaves;
  for (let level = 1; pages.length > 1; level++) pages = await writeBranches(pages, level, save);
  return pages[0]?.[1] ?? emptyRoot;
}
