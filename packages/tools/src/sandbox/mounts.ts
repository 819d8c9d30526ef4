import { existsSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { resolvePath } from "../files/paths.ts";

export type Access = "write" | "read" | "hide";

/** What a confined command may do where. The deepest mount above a path decides, and `/` is read-only. */
export class Mounts {
  readonly #byPath = new Map<string, Access>();

  /** Skips a missing path, and a link, since mounting one would expose whatever it points to. */
  set(path: string, access: Access): void {
    if (existsSync(path) && resolvePath("/", path) === path) this.#byPath.set(path, access);
  }

  accessTo(path: string): Access {
    return this.#byPath.get(path) ?? (path === "/" ? "read" : this.accessTo(dirname(path)));
  }

  /** Makes a path read-only. It never reveals one that is hidden. */
  protect(path: string): void {
    if (this.accessTo(path) === "write") this.set(path, "read");
  }

  /** A mount point can't be renamed, which would be a way to replace what lies below it, or to move a secret. */
  pinDirectoriesAbove(path: string): void {
    for (let parent = dirname(path); this.accessTo(parent) === "write"; parent = dirname(parent)) {
      this.set(parent, "write");
      if (parent === "/") break;
    }
  }

  /** As bubblewrap's options, in which a later mount covers an earlier one. */
  toArguments(): string[] {
    for (const path of [...this.#byPath.keys()]) this.pinDirectoriesAbove(path);
    const ordered = [...this.#byPath].sort(([a], [b]) => a.length - b.length);
    return ordered.flatMap(([path, access]) => {
      if (access !== "hide") return [access === "write" ? "--bind" : "--ro-bind", path, path];
      if (this.accessTo(dirname(path)) === "hide") return [];
      return statSync(path).isDirectory() ? ["--tmpfs", path] : ["--ro-bind", "/dev/null", path];
    });
  }
}
