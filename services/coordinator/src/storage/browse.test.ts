import { emptyRoot, TreeReader, updateTree } from "@baton/packs";
import { FileEntry } from "@baton/protocol";
import { expect, test } from "vitest";
import { entriesAt } from "./browse.ts";

const many = (directory: string) => Array.from({ length: 3000 }, (_, index) => `${directory}/f${index}`);
// `a.b` and `a-c` sort between `a` and what is in it.
const files = ["README", "a.b", "a/deep/x", "a/z", "a0", "é/x", ...many("a/big"), ...many("a-c"), ...many("z")];
const changed = [
  ...files.map((path) => FileEntry.create({ path })),
  ...["a", "empty"].map((path) => FileEntry.create({ path, kind: "directory" })),
];
const pages = new Map<string, Uint8Array>();
let reads = 0;
const reader = () =>
  new TreeReader(async (hashes) => {
    reads += hashes.length;
    return hashes.map((hash) => pages.get(hash) as Uint8Array);
  });
const root = await updateTree(
  reader(),
  emptyRoot,
  { changed: new Map(changed.map((entry) => [entry.path, entry])), removed: [] },
  async ({ hash, bytes }) => {
    pages.set(hash, bytes);
  },
);

async function listed(path: string) {
  const found: string[] = [];
  for await (const entries of entriesAt(reader(), root, path))
    found.push(...entries.map((entry) => entry.path + (entry.kind === "directory" ? "/" : "")));
  return found.sort();
}

test.each([
  ["", ["README", "a-c/", "a.b", "a/", "a0", "empty/", "z/", "é/"]],
  ["a", ["a/big/", "a/deep/", "a/z"]],
  ["a/big", many("a/big").sort()],
  ["a/big/f17", ["a/big/f17"]],
  ["é", ["é/x"]],
  ["empty", []],
  ["a/bi", []],
])("what is at %j", async (path, expected) => {
  expect(await listed(path)).toEqual(expected);
});

test("a listing skips the pages of large subdirectories", async () => {
  reads = 0;
  await listed("");
  expect(reads).toBeLessThan(pages.size / 3);
});
