import { StringTable } from "@baton/packs";
import type { FileEntry } from "@baton/protocol";
import fc from "fast-check";
import { expect, test } from "vitest";
import { entryCodec } from "./codecs.ts";
import { PathMap } from "./path-map.ts";

const path = fc.oneof(
  fc.nat(200).map((number) => `src/ț/${number}`),
  fc.string({ unit: "binary", maxLength: 300 }),
);
const hash = fc.uint8Array({ minLength: 32, maxLength: 32 }).map((bytes) => Buffer.from(bytes).toString("hex"));
const entry = fc.record<FileEntry>(
  {
    path,
    kind: fc.constantFrom("file", "directory", "symlink"),
    mode: fc.nat(0o7777),
    size: fc.oneof(fc.nat(), fc.constant(2 ** 32)),
    chunks: fc.array(hash, { maxLength: 2 }),
    target: fc.constantFrom("", "", "../a"),
  },
  { noNullPrototype: true },
);

test("a path map holds what a plain map would, through copies and moves to other tables", () => {
  const step = fc.oneof({ arbitrary: entry, weight: 6 }, { arbitrary: path, weight: 3 }, fc.boolean());
  fc.assert(
    fc.property(fc.array(step, { maxLength: 400, size: "max" }), (steps) => {
      const model = new Map<string, FileEntry>();
      let map = new PathMap(entryCodec);
      for (const step of steps) {
        if (step === true) map.moveTo(new StringTable());
        else if (step === false) {
          const original = map;
          map = original.copy();
          for (const path of original.keys()) original.delete(path);
        } else if (typeof step === "string") {
          expect([map.has(step), map.get(step)]).toEqual([model.has(step), model.get(step)]);
          for (const each of [map, model]) each.delete(step);
        } else for (const each of [map, model]) each.set(step.path, step);
      }
      expect(map.size).toBe(model.size);
      expect(new Map(map)).toEqual(model);
    }),
    { numRuns: 50 },
  );
});

test("a table numbers each of many strings once, in the order of their coming", () => {
  const table = new StringTable();
  const names = Array.from({ length: 50_000 }, (_, at) => `package-${at % 7}/file-${at}`);
  expect([...names, ...names].map((name) => table.add(name))).toEqual([...names.keys(), ...names.keys()]);
  expect(names.filter((name, id) => table.at(id) !== name || table.find(`${name}.`) >= 0)).toEqual([]);
});
