import { existsSync, readdirSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { nearest } from "@baton/protocol";
import { fold } from "./look-alikes.ts";

const mayHaveLookAlike = /\P{ASCII}|['" -]|\.\.\./u;

function namesIn(directory: string): string[] {
  try {
    return readdirSync(directory);
  } catch {
    return [];
  }
}

/** Replaces each missing part of an absolute path by the one name that differs from it only by look-alike characters. */
export function respellPath(path: string): string {
  if (!mayHaveLookAlike.test(path) || existsSync(path)) return path;
  const [parent, name] = [respellPath(dirname(path)), basename(path)];
  if (!mayHaveLookAlike.test(name) || existsSync(join(parent, name))) return join(parent, name);
  const wanted = fold(name);
  const [only = name, another] = namesIn(parent).filter((other) => fold(other) === wanted);
  return join(parent, another === undefined ? only : name);
}

/** An existing path that is like a missing one, if the first part that is missing has a neighbour with a similar name. */
export function nearestPath(path: string): string | undefined {
  if (existsSync(path)) return path;
  const parent = nearestPath(dirname(path));
  const wanted = fold(basename(path)).toLowerCase();
  const names = new Map(parent === undefined ? [] : namesIn(parent).map((name) => [fold(name).toLowerCase(), name]));
  if (parent === undefined || names.size === 0) return undefined;
  const found = nearest(wanted, [...names.keys()]);
  return found.slice(0, 2) === wanted.slice(0, 2) ? join(parent, names.get(found) ?? "") : undefined;
}
