import { readdirSync, readFileSync } from "node:fs";
import { join, posix } from "node:path";
import { expect, test } from "vitest";

const root = join(import.meta.dirname, "..");

/** From the top down. A part may import only those in later rows. Every part of these folders must be listed. */
const layers: Record<string, string[]> = {
  "services/coordinator/src": [
    "index.ts",
    "coordinator.ts",
    "core.ts",
    "api",
    "automation notifications relay backup",
    "link",
    "jobs",
    "monitoring search",
    "feeds",
    "registry",
    "auth storage",
    "http",
    "store",
    "session address.ts",
  ],
  "services/executor/src": [
    "index.ts",
    "executor.ts inspect.ts",
    "node",
    "runner",
    "agents repository",
    "workspace snapshots secrets streams",
    "link",
  ],
};

type Import = [from: string, to: string];

function sourcesIn(workspace: string) {
  return readdirSync(join(root, workspace, "src"), { recursive: true, encoding: "utf8" })
    .filter((path) => /\.tsx?$/.test(path) && !/(^gen\/|\.test\.tsx?$|(^|\/)testing\.ts$)/.test(path))
    .map((path) => ({
      path: `${workspace}/src/${path}`,
      text: readFileSync(join(root, workspace, "src", path), "utf8"),
    }));
}

/** Static, dynamic and type-only imports, and re-exports. The formatter gives them all one shape. */
function specifiersIn(text: string) {
  return [...text.matchAll(/(?:\bfrom |\bimport\(?\s*)"([^"]+)"/g)].map(([, specifier = ""]) => specifier);
}

function importsOf({ path, text }: { path: string; text: string }) {
  return specifiersIn(text).flatMap((specifier): Import[] => {
    if (specifier.startsWith(".")) return [[path, posix.join(posix.dirname(path), specifier)]];
    const [, name] = /^@baton\/([^/]+)/.exec(specifier) ?? [];
    return name ? [[path, `packages/${name}/index`]] : [];
  });
}

/** The two entries of one folder that an import connects. Any cycle of files or folders is also a cycle of these. */
function siblingsOf([from, to]: Import): Import {
  const [a, b] = [from.split("/"), to.split("/")];
  const depth = a.findIndex((name, index) => name !== b[index]) + 1;
  return [a.slice(0, depth).join("/"), b.slice(0, depth).join("/")];
}

/** Each cycle that a depth-first search meets, as the imports that make it. */
function cyclesIn(imports: Import[]) {
  const edges = new Map<string, Map<string, string>>();
  for (const edge of imports) {
    const [from, to] = siblingsOf(edge);
    edges.set(from, (edges.get(from) ?? new Map()).set(to, edge.join(" imports ")));
  }
  const [cycles, visited] = [[] as string[][], new Set<string>()];
  function visit(part: string, trail: { part: string; by: string }[]) {
    const start = trail.findIndex((step) => step.part === part);
    if (start >= 0) cycles.push(trail.slice(start).map(({ by }) => by));
    if (visited.has(part)) return;
    visited.add(part);
    for (const [next, by] of edges.get(part) ?? []) visit(next, [...trail, { part, by }]);
  }
  for (const part of edges.keys()) visit(part, []);
  return cycles;
}

const packages = readdirSync(join(root, "packages")).map((name) => `packages/${name}`);
const sources = [...packages, "services/coordinator", "services/executor"].flatMap(sourcesIn);
const imports = sources.flatMap(importsOf);

test("the check finds a cycle between folders whose files have none", () => {
  const texts = { "a/one.ts": 'import type { B } from "../b/one.ts";', "b/two.ts": 'await import("../a/two.ts");' };
  expect(cyclesIn(Object.entries(texts).flatMap(([path, text]) => importsOf({ path, text })))).toEqual([
    ["a/one.ts imports b/one.ts", "b/two.ts imports a/two.ts"],
  ]);
});

test("no files, folders or packages import each other in a cycle", () => {
  expect(cyclesIn(imports)).toEqual([]);
});

test.each(Object.entries(layers))("imports in %s point down", (folder, rows) => {
  const depths = new Map(rows.flatMap((row, depth) => row.split(" ").map((part) => [`${folder}/${part}`, depth])));
  const upward = imports.filter((edge) => {
    const [from, to] = siblingsOf(edge);
    return posix.dirname(from) === folder && !((depths.get(from) ?? Number.NaN) < (depths.get(to) ?? Number.NaN));
  });
  expect(upward.map((edge) => edge.join(" imports "))).toEqual([]);
});

test("the coordinator's decisions do no I/O, and have no clock or randomness of their own", () => {
  const impure =
    /\b(async|await|Date\.now|new Date\(\)|performance\.|Math\.random|crypto|process\.|setTimeout)|"node:(?!path")/;
  const found = sources
    .filter(({ path }) => path.startsWith("services/coordinator/src/session/"))
    .flatMap(({ path, text }) => text.split("\n").map((line) => `${path}: ${line.trim()}`))
    .filter((line) => impure.test(line) && !/^\S+: (\/\/|\/?\*)/.test(line));
  expect(found).toEqual([]);
});
