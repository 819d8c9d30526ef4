import { createHash } from "node:crypto";
import { type FileVersion, type KnownFiles, limits } from "@baton/protocol";
import type { OpenFile } from "./open-file.ts";
import type { ResolvedPath } from "./session-paths.ts";

/** A hash, so that it is the same on every node. */
export function versionOf({ shown }: ResolvedPath, content: Buffer): FileVersion {
  return { path: shown, version: createHash("sha256").update(content).digest("base64url").slice(0, 16) };
}

/** A file too large to hash at every read goes by its size and time, and has to be read again after a move. */
export async function readVersion(target: ResolvedPath, file: OpenFile): Promise<FileVersion> {
  if (file.size > limits.maxEditBytes) return { path: target.shown, version: `${file.size}@${file.modifiedAtMs}` };
  return versionOf(target, await file.read(0, file.size));
}

export function isKnown({ path, version }: FileVersion, known: KnownFiles): boolean {
  return known.get(path) === version;
}
