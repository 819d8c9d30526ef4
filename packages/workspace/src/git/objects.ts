import { hash } from "node:crypto";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { deflateSync } from "node:zlib";
import { hasErrno } from "../disk/disk.ts";
import type { Git } from "./run.ts";

// Objects are handled as Latin-1 text, so that a message in any encoding keeps its bytes.

/** The content of each object that exists, by name. */
export async function readObjects(git: Git, names: readonly string[]): Promise<Map<string, string>> {
  const output = await git.run(["cat-file", "--batch"], { input: asLines(names), encoding: "latin1" });
  const objects = new Map<string, string>();
  for (let at = 0, end = output.indexOf("\n"); end >= 0; end = output.indexOf("\n", at)) {
    const [name = "", , size] = output.slice(at, end).split(" ");
    at = end + 1;
    if (size === undefined) continue;
    objects.set(name, output.slice(at, at + Number(size)));
    at += Number(size) + 1;
  }
  return objects;
}

/** For each `COMMIT:PATH` or the like, the object of that type that it names, if there is one. */
export async function lookUp(git: Git, names: readonly string[], type: string): Promise<(string | undefined)[]> {
  if (names.length === 0) return [];
  const args = ["cat-file", "--batch-check=%(objecttype) %(objectname)"];
  const lines = await git.lines(args, { input: asLines(names) });
  return lines.map((line) => (line.startsWith(`${type} `) ? line.slice(type.length + 1) : undefined));
}

/** Writes a loose object into a directory of objects, and returns its name. `like` is any name of the same repository. */
export function writeObject(directory: string, type: "commit" | "tag" | "tree", text: string, like: string): string {
  const bytes = Buffer.from(`${type} ${text.length}\0${text}`, "latin1");
  const name = hash(like.length === 64 ? "sha256" : "sha1", bytes);
  mkdirSync(join(directory, name.slice(0, 2)), { recursive: true });
  try {
    writeFileSync(join(directory, name.slice(0, 2), name.slice(2)), deflateSync(bytes), { flag: "wx" });
  } catch (error) {
    if (!hasErrno(error, "EEXIST")) throw error;
  }
  return name;
}

/** A commit with the same people, dates and message. A signature would not hold for it, and is left out. */
export function rewriteCommit(text: string, tree: string, parents: readonly string[]): string {
  const end = text.includes("\n\n") ? text.indexOf("\n\n") : text.length;
  const kept = text.slice(0, end).match(/^(author|committer|encoding) [^\n]*/gm) ?? [];
  return [`tree ${tree}`, ...parents.map((parent) => `parent ${parent}`), ...kept].join("\n") + text.slice(end);
}

/** The output of `rev-list --parents`, as each commit's parents. Every commit comes after those of its parents. */
export function parentsFirst(lines: readonly string[]): Map<string, string[]> {
  const graph = new Map(lines.map((line) => line.split(" ")).map(([commit = "", ...parents]) => [commit, parents]));
  const sorted = new Map<string, string[]>();
  const stack = [...graph.keys()];
  for (let commit = stack.at(-1); commit; commit = stack.at(-1)) {
    const parents = graph.get(commit) ?? [];
    const waiting = parents.filter((parent) => graph.has(parent) && !sorted.has(parent));
    if (waiting.length > 0) stack.push(...waiting);
    else sorted.set(stack.pop() as string, parents);
  }
  return sorted;
}

export function asLines(items: Iterable<string>): string {
  return Array.from(items, (item) => `${item}\n`).join("");
}

/** The text that Latin-1 bytes spell. */
export function utf8(bytes: string): string {
  return Buffer.from(bytes, "latin1").toString();
}
