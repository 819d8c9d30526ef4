import { randomUUID } from "node:crypto";
import * as fs from "node:fs";
import { copyFile, open } from "node:fs/promises";
import { type FileEntry, limits } from "@baton/protocol";
import { temporaryName } from "../content/staging.ts";
import { hasErrno, KeepsChanging, lstat, readEntry, sameStamp } from "../disk/disk.ts";
import type { Keep } from "../disk/keep.ts";
import { Pacer } from "../disk/pacer.ts";
import { childOf, fileEntry, parentOf, permissionBits, sameEntry, stepsTo } from "../tree.ts";

/** A link's target, or a file's mode and content: bytes, or the path of a copy. */
export type Content = { target: string } | { mode: number; source: Buffer | string };

const ownerWrite = fs.constants.S_IWUSR;

/** A user's own directory. No operation passes through a link, or replaces a version that the caller hasn't seen. */
export class Destination {
  readonly root: string;
  readonly dryRun: boolean;
  readonly #keep: Keep;
  readonly #pacer = new Pacer();
  /** In a dry run, the paths that would be gone, or be new directories, by now. */
  readonly #pretended = new Map<string, "absent" | "directory">();

  constructor(root: string, keep: Keep, dryRun: boolean) {
    this.root = root;
    this.#keep = keep;
    this.dryRun = dryRun;
  }

  at(path: string): string {
    return path ? `${this.root}/${path}` : this.root;
  }

  kindOf(path: string): "absent" | "directory" | "other" {
    let pretending = false;
    for (const step of stepsTo(path)) {
      pretending ||= this.#pretended.has(step);
      const kind = (pretending ? this.#pretended.get(step) : kindOnDisk(this.at(step))) ?? "absent";
      if (kind !== "directory") return step === path ? kind : "absent";
    }
    return "directory";
  }

  /** A file that can't be read, or a socket or the like, gets an entry that equals no other, so it is never replaced. */
  async look(path: string): Promise<FileEntry | undefined> {
    if (this.#pacer.due) await this.#pacer.rest();
    if (this.#pretended.has(path) || this.kindOf(path) === "absent") return undefined;
    const opaque = fileEntry(path, 0, Number.POSITIVE_INFINITY, [randomUUID()]);
    try {
      return (await readEntry({ path, absolute: this.at(path) }, this.#pacer))?.entry ?? opaque;
    } catch (error) {
      if (hasErrno(error, "EACCES") || error instanceof KeepsChanging) return opaque;
      throw error;
    }
  }

  /** The owner gets full access whatever `mode` says, since files are written into it next. */
  makeDirectory(path: string, mode: number): void {
    if (this.dryRun) return void this.#pretended.set(path, "directory");
    const relock = this.#unlockParent(path);
    try {
      fs.mkdirSync(this.at(path));
    } finally {
      relock?.();
    }
    this.chmod(path, mode | 0o700);
  }

  chmod(path: string, mode: number): void {
    if (!this.dryRun) fs.chmodSync(this.at(path), mode & permissionBits);
  }

  namesIn(path: string): string[] {
    const names = this.kindOf(path) === "directory" ? fs.readdirSync(this.at(path)) : [];
    return names.filter((name) => this.#pretended.get(childOf(path, name)) !== "absent");
  }

  /** False if the directory stays, for something in it. */
  removeIfEmpty(path: string): boolean {
    if (this.kindOf(path) !== "directory") return true;
    if (this.namesIn(path).length > 0) return false;
    if (this.dryRun) {
      this.#pretended.set(path, "absent");
      return true;
    }
    const relock = this.#unlockParent(path);
    try {
      fs.rmdirSync(this.at(path));
      return true;
    } catch (error) {
      if (hasErrno(error, "ENOTEMPTY", "EEXIST", "EBUSY")) return false;
      throw error;
    } finally {
      relock?.();
    }
  }

  /** Replaces a path, or with no content removes it. False, with nothing done, if it no longer is as it was seen. */
  async replace(path: string, seen: FileEntry | undefined, content: Content | undefined): Promise<boolean> {
    if (this.dryRun) {
      if (!content) this.#pretended.set(path, "absent");
      return true;
    }
    const absolute = this.at(path);
    const temporary = this.at(childOf(parentOf(path), temporaryName(path)));
    const relock = this.#unlockParent(path);
    try {
      if (lstat(temporary)) fs.unlinkSync(temporary);
      if (content) await create(temporary, content, seen !== undefined);
      const before = lstat(absolute);
      if (seen && before) await this.#keep.copy(absolute, path);
      if (!sameEntry(await this.look(path), seen)) return false;
      // No await from here on: the gap in which an edit could be missed is one system call wide.
      if (seen ? !sameStamp(before, lstat(absolute)) : lstat(absolute)) return false;
      if (content) fs.renameSync(temporary, absolute);
      else fs.unlinkSync(absolute);
      return true;
    } finally {
      if (lstat(temporary)) fs.unlinkSync(temporary);
      relock?.();
    }
  }

  /** Lets the owner write in a read-only directory, and returns how to undo that. */
  #unlockParent(path: string): (() => void) | undefined {
    const parent = this.at(parentOf(path));
    const stats = lstat(parent);
    if (!stats?.isDirectory() || stats.mode & ownerWrite) return undefined;
    fs.chmodSync(parent, stats.mode | ownerWrite);
    return (): void => fs.chmodSync(parent, stats.mode);
  }
}

function kindOnDisk(absolute: string): "directory" | "other" | undefined {
  const stats = lstat(absolute);
  return stats && (stats.isDirectory() ? "directory" : "other");
}

/** With `flush`, a loss of power after its rename can't leave an empty file in place of the user's. */
async function create(absolute: string, content: Content, flush: boolean): Promise<void> {
  if ("target" in content) return fs.symlinkSync(content.target, absolute);
  const { source, mode } = content;
  if (typeof source !== "string") fs.writeFileSync(absolute, source, { mode: 0o600 });
  else if (fs.statSync(source).size <= limits.blobBytes) fs.copyFileSync(source, absolute, fs.constants.COPYFILE_EXCL);
  else await copyFile(source, absolute, fs.constants.COPYFILE_FICLONE);
  if (flush) {
    const file = await open(absolute);
    await file.datasync().finally(() => file.close());
  }
  fs.chmodSync(absolute, mode & permissionBits);
}
