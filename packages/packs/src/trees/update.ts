import type { Blob, FileEntry, TreeChanges } from "@baton/protocol";
import { sha256 } from "../format/chunker.ts";
import { encodeEntry, encodePage, endsPage, fullPageBytes, type Page, type PageRef } from "./pages.ts";
import { emptyRoot, type TreeReader } from "./reader.ts";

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

  async add(entries: readonly FileEntry[]): Promise<void> {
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

const byPath = (a: FileEntry, b: FileEntry): number => (a.path < b.path ? -1 : 1);

/** Applies changes to a stored tree, gives each new page to `onPage`, and resolves to the new root. */
export async function updateTree(
  reader: TreeReader,
  root: string,
  { changed, removed, replace }: TreeChanges,
  onPage: (page: Blob) => Promise<void> | void,
): Promise<string> {
  if (!replace && changed.length + removed.length === 0) return root;
  const { leaves, hashes } = await reader.outline(replace ? emptyRoot : root);
  const save: SavePage = async (bytes, page) => {
    const hash = sha256(bytes);
    if (hashes.has(hash)) return hash;
    reader.remember({ hash, bytes }, page);
    await onPage({ hash, bytes });
    return hash;
  };

  // Both lists are taken from their ends.
  const added = changed.toSorted(byPath).reverse();
  const dropped = leaves.length === 0 ? [] : [...removed, ...changed.map(({ path }) => path)].sort().reverse();
  const take = <Item>(items: Item[], pathOf: (item: Item) => string, through: string | undefined): Item[] => {
    const kept = through === undefined ? 0 : items.findLastIndex((item) => pathOf(item) > through) + 1;
    return items.splice(kept);
  };
  const plan = leaves.map((leaf) => {
    const through = leaf === leaves.at(-1) ? undefined : leaf[0];
    return { leaf, added: take(added, ({ path }) => path, through), dropped: take(dropped, (path) => path, through) };
  });

  const writer = new LeafWriter(save);
  const touched = reader.leaves(plan.flatMap(({ leaf, dropped }) => (dropped.length > 0 ? [leaf] : [])));
  for (const { leaf, added, dropped } of plan) {
    if (dropped.length === 0 && writer.isBetweenPages) {
      writer.leaves.push(leaf);
      continue;
    }
    // An untouched leaf is read when the one before it has lost the path that ended it.
    const entries: FileEntry[] = (await (dropped.length > 0 ? touched : reader.leaves([leaf])).next()).value;
    const gone = new Set(dropped);
    await writer.add([...entries.filter(({ path }) => !gone.has(path)), ...added].sort(byPath));
  }
  await writer.add(added.reverse());
  await writer.flush();

  let pages = writer.leaves;
  for (let level = 1; pages.length > 1; level++) pages = await writeBranches(pages, level, save);
  return pages[0]?.[1] ?? emptyRoot;
}
