import { createCipheriv } from "node:crypto";
import { mkdtempSync, readdirSync, readFileSync, rmSync, truncateSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { FileEntry } from "@baton/protocol";
import fc from "fast-check";
import { describe, expect, onTestFinished, test } from "vitest";
import * as packs from "./index.ts";

const MiB = 1024 * 1024;
const noise = (size: number, seed = 0) =>
  createCipheriv("aes-128-ctr", Buffer.alloc(16, seed), Buffer.alloc(16)).update(Buffer.alloc(size));
const blob = (content: string | Buffer) => ({ hash: packs.sha256(Buffer.from(content)), bytes: Buffer.from(content) });

describe("cuts", () => {
  const file = noise(12 * MiB);

  test("never move, since stored trees are compared by them", () => {
    expect(packs.cutWhole(file.subarray(0, MiB)).map(({ size }) => size)).toEqual([MiB]);
    expect(packs.cutWhole(file.subarray(0, 2 * MiB)).map(({ size }) => size)).toMatchInlineSnapshot(`
      [
        185010,
        167597,
        160577,
        134259,
        214040,
        194000,
        145095,
        190779,
        262933,
        183050,
        259812,
      ]
    `);
  });

  test("are the same whether a file is read whole or in stretches", () => {
    const cuts = [];
    for (let at = 0; at < file.length; at = cuts.reduce((sum, { size }) => sum + size, 0)) {
      cuts.push(...packs.cutByContent(file.subarray(at, at + 700_000), at + 700_000 >= file.length));
    }
    expect(cuts).toEqual(packs.cutWhole(file));
  });

  test("change only around an insertion", () => {
    const known = new Set(packs.cutWhole(file).map(({ hash }) => hash));
    const edited = Buffer.concat([file.subarray(0, 5 * MiB), Buffer.from("a line\n"), file.subarray(5 * MiB)]);
    expect(packs.cutWhole(edited).filter(({ hash }) => !known.has(hash)).length).toBeLessThanOrEqual(2);
  });
});

describe("a pack", () => {
  const chunks = [blob("text ".repeat(200)), blob(noise(100)), blob("")];

  test("gives back what was put in, compressed where that helps", () => {
    const records = packs.recordsOf(packs.buildPack(chunks));
    expect(records.map(packs.chunkOf)).toEqual(chunks.map(({ bytes }) => bytes));
    expect(records.map(({ bytes }) => bytes.length - packs.recordHeaderBytes < 100)).toEqual([true, false, true]);
  });

  test("is refused if any one byte is changed, or its end is lost", async () => {
    const pack = packs.buildPack(chunks);
    for (let at = 0; at < pack.length; at++) {
      const bytes = Buffer.from(pack);
      bytes[at] ^= 0x55;
      await expect(packs.runJob("verify", { bytes }, 0)).rejects.toMatchObject({ name: "BatonError" });
    }
    expect(() => packs.recordsOf(pack.subarray(0, -1))).toThrow("ends in the middle");
  });
});

describe("a tree", () => {
  const entry = (path: string, size = 0, chunks: string[] = []): FileEntry => {
    return { path, kind: "file", mode: 0o644, size, chunks, target: "" };
  };
  const many = (count: number) => Array.from({ length: count }, (_, at) => entry(`dir${at % 50}/file${at}`));

  function pageStore() {
    const pages = new Map<string, Uint8Array>();
    const reader = () => new packs.TreeReader(async (hashes) => hashes.map((hash) => pages.get(hash) as Uint8Array));
    const update = (root: string, changed: FileEntry[], removed: string[] = []) =>
      packs.updateTree(
        reader(),
        root,
        { changed: new Map(changed.map((file) => [file.path, file])), removed },
        ({ hash, bytes }) => {
          pages.set(hash, bytes);
        },
      );
    return { pages, reader, update, bytes: () => [...pages.values()].reduce((sum, page) => sum + page.length, 0) };
  }

  test("holds what its changes made it, and has the root that the same entries always have", async () => {
    const path = fc.integer({ min: 0, max: 1500 }).map((number) => `f${number}`);
    const paths = fc.uniqueArray(path, { maxLength: 900, size: "max" });
    await fc.assert(
      fc.asyncProperty(fc.array(fc.tuple(paths, paths), { maxLength: 5 }), async (steps) => {
        const { reader, update } = pageStore();
        const model = new Map<string, FileEntry>();
        let root = packs.emptyRoot;
        for (const [step, [written, removed]] of steps.entries()) {
          const changed = written.map((path) => entry(path, step));
          root = await update(root, changed, removed);
          for (const path of removed) model.delete(path);
          for (const file of changed) model.set(file.path, file);
        }
        expect([...(await reader().tree(root)).values()]).toEqual(
          [...model.keys()].sort().map((path) => model.get(path)),
        );
        expect(root).toBe(await update(packs.emptyRoot, [...model.values()]));
      }),
      { numRuns: 30 },
    );
  });

  test("costs a few pages for one change, even beside a huge file", async () => {
    const { update, bytes } = pageStore();
    const huge = entry("dir7/file7.iso", 1, Array(10_000).fill("a".repeat(64)));
    const root = await update(packs.emptyRoot, [...many(20_000), huge]);
    const before = bytes();
    await update(root, [entry("dir7/file7", 1)]);
    expect(bytes() - before).toBeLessThan(25_000);
  });

  test("names its pages and its content, and nothing else", async () => {
    const { pages, reader, update } = pageStore();
    const root = await update(packs.emptyRoot, [...many(3000), entry("a", 1, ["content"])]);
    const named = new Set<string>();
    await reader().mark(root, named, new Set());
    expect(named).toEqual(new Set([...pages.keys(), "content"]));
  });

  test("is refused if a page is named twice, which could make it endless", async () => {
    const { pages, reader, update } = pageStore();
    const leaf = await update(packs.emptyRoot, [entry("a")]);
    const { hash, bytes } = blob(JSON.stringify({ pages: Array(2).fill(["a", leaf]) }));
    pages.set(hash, bytes);
    await expect(reader().tree(hash)).rejects.toThrow("is not a page of a tree");
  });
});

describe("a directory of packs", () => {
  const [a, b] = [blob("first"), blob("second")];

  async function filled() {
    const path = mkdtempSync(join(tmpdir(), "baton-packs-"));
    onTestFinished(() => rmSync(path, { recursive: true }));
    const open = () => packs.PackDirectory.open(path);
    await (await open()).putPack(packs.buildPack([a, b]));
    const file = () => join(path, readdirSync(path).find((name) => name.endsWith(".pack")) as string);
    return { path, open, file };
  }

  test("frees only what is not named", async () => {
    const { open, file } = await filled();
    await (await open()).keepOnly(new Set([b.hash]));
    expect(await packs.readChunks(await open(), [b.hash])).toEqual([b.bytes]);
    expect(readFileSync(file(), "latin1")).not.toContain("first");
  });

  test("names a damaged pack, and drops one that was cut short", async () => {
    const { path, open, file } = await filled();
    writeFileSync(file(), readFileSync(file(), "latin1").replace("first", "worst"), "latin1");
    await expect((await open()).getPack([a.hash])).rejects.toThrow(`${file()} is damaged`);
    truncateSync(file(), 10);
    expect(await (await open()).missing([b.hash])).toEqual([b.hash]);
    expect(readdirSync(path)).toEqual([]);
  });
});
