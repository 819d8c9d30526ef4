import { mkdir, readdir, readFile, rm, symlink, writeFile } from "node:fs/promises";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import stripJsonComments from "strip-json-comments";
import type { Machine } from "../spec.ts";

// A known agent's state directory is a home of its own: the conversation, and links to the user's settings and login.
// Only the conversation is carried, and a token that the agent refreshes lands in the user's own file.

export function userHome({ env }: Machine): string {
  return env.HOME || homedir();
}

function missing(error: NodeJS.ErrnoException): undefined {
  if (error.code !== "ENOENT" && error.code !== "ENOTDIR") throw error;
}

export async function namesIn(dir: string): Promise<string[]> {
  return (await readdir(dir).catch(missing)) ?? [];
}

export async function readText(path: string): Promise<string> {
  return (await readFile(path, "utf8").catch(missing))?.replace(/^\uFEFF/, "") ?? "";
}

/** Empty if the file is absent or broken, which is for the agent to report. */
export function readJson<T extends object>(path: string): Promise<Partial<T>> {
  return readText(path)
    .then((text) => JSON.parse(stripJsonComments(text, { trailingCommas: true })) ?? {})
    .catch(() => ({}));
}

/**
 * Removes all but the conversation. The agent's indexes would be stale after a restore, and an agent that ran in the
 * sandbox may have left settings or links for a run outside it.
 */
export async function keepOnly(stateDir: string, carries: (path: string) => boolean, below = ""): Promise<void> {
  for (const entry of await readdir(join(stateDir, below), { withFileTypes: true })) {
    const path = join(below, entry.name);
    if (entry.isSymbolicLink() || !carries(path)) await rm(join(stateDir, path), { recursive: true, force: true });
    else if (entry.isDirectory()) await keepOnly(stateDir, carries, path);
  }
}

export async function linkEntries(from: string, into: string, wanted: RegExp): Promise<void> {
  await mkdir(into, { recursive: true });
  const names = (await namesIn(from)).filter((name) => wanted.test(name));
  await Promise.all(names.map((name) => symlink(join(from, name), join(into, name))));
}

/** Returns the path. */
export async function put(path: string, text: string, mode = 0o600): Promise<string> {
  await mkdir(dirname(path), { recursive: true });
  await writeFile(path, text, { mode });
  return path;
}
