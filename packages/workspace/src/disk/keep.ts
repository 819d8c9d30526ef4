import { mkdirSync, mkdtempSync, renameSync } from "node:fs";
import { cp } from "node:fs/promises";
import { dirname, join } from "node:path";
import { hasErrno } from "./disk.ts";
import { removeTree } from "./remove.ts";

/** A new, private directory for what one restore or merge displaces. It is made on first use. */
export class Keep {
  directory: string | undefined;
  readonly #parent: string;

  constructor(parent: string) {
    this.#parent = parent;
  }

  async copy(absolute: string, path: string): Promise<void> {
    await cp(absolute, this.#placeFor(path), { recursive: true, verbatimSymlinks: true, preserveTimestamps: true });
  }

  async move(absolute: string, path: string): Promise<void> {
    try {
      renameSync(absolute, this.#placeFor(path));
    } catch (error) {
      // Another disk, or a directory of which a part was moved already.
      if (!hasErrno(error, "EXDEV", "ENOTEMPTY")) throw error;
      await this.copy(absolute, path);
      await removeTree(absolute);
    }
  }

  #placeFor(path: string): string {
    if (!this.directory) {
      mkdirSync(this.#parent, { recursive: true });
      this.directory = mkdtempSync(join(this.#parent, `${new Date().toISOString().replace(/[-:]|\.\d+/g, "")}-`));
    }
    const place = join(this.directory, path);
    mkdirSync(dirname(place), { recursive: true });
    return place;
  }
}
