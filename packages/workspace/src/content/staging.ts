import { hash, randomUUID } from "node:crypto";
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import type { BlobStore, FileEntry } from "@baton/protocol";
import { compactTree } from "../compact/trees.ts";
import { Pacer } from "../disk/pacer.ts";
import { removeTree } from "../disk/remove.ts";
import { type OnProgress, parentOf } from "../tree.ts";
import { writeFiles } from "./write-files.ts";

/** Always the same for one name, so that a pull that is run again finds what a killed one left. */
export function temporaryName(name: string): string {
  return `.baton-${hash("sha1", name).slice(0, 20)}`;
}

/** A temporary directory of plain files from a tree. It never holds a link, so no path leads out of it. */
export class Staging {
  readonly directory: string;
  readonly #blobs: BlobStore;

  private constructor(directory: string, blobs: BlobStore) {
    mkdirSync(directory, { recursive: true, mode: 0o700 });
    this.directory = directory;
    this.#blobs = blobs;
  }

  /** Writes each file at the path that its entry gives. */
  async fetch(files: Iterable<FileEntry>, onProgress?: OnProgress): Promise<void> {
    let made = "";
    const placeOf = ({ path }: FileEntry): string => {
      if (parentOf(path) !== made) mkdirSync(this.at(parentOf(path)), { recursive: true });
      made = parentOf(path);
      return this.at(path);
    };
    const [readable, pacer] = [compactTree(), new Pacer()];
    await pacer.each(files, (file) => readable.set(file.path, { ...file, mode: file.mode | 0o400 }));
    await writeFiles(readable, { blobs: this.#blobs, pacer, placeOf, onProgress });
  }

  at(path: string): string {
    return join(this.directory, path);
  }

  /** A staging directory inside this one, which goes with it. */
  part(name: string): Staging {
    return new Staging(this.at(name), this.#blobs);
  }

  static with<T>(parent: string, blobs: BlobStore, work: (staging: Staging) => Promise<T>): Promise<T> {
    return Staging.named(join(parent, temporaryName(randomUUID())), blobs, work);
  }

  /** Replaces what an interrupted run left at that path. */
  static async named<T>(directory: string, blobs: BlobStore, work: (staging: Staging) => Promise<T>): Promise<T> {
    await removeTree(directory);
    const staging = new Staging(directory, blobs);
    try {
      return await work(staging);
    } finally {
      await removeTree(staging.directory);
    }
  }
}
