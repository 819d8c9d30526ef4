import { existsSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { isLink, resolvePath } from "../files/paths.ts";

export type Access = "write" | "read" | "hide";

/** What a confined command may do where. The deepest mount above a path decides. */
export class Mounts {
  readonly #byPath = new Map<string, Access>();
  readonly #rest: "read" | "hide";
  readonly #links = new Map<string, string>();
  #temporary?: string;

  /** `rest` is the access to whatever no mount covers. */
  constructor(rest: "read" | "hide") {
    this.#rest = rest;
  }

  /** Skips a missing path, and a link, since mounting one would expose whatever it points to. */
  set(path: string, access: Access): void {
    if (existsSync(path) && resolvePath("/", path) === path) this.#byPath.set(path, access);
  }

  /** Makes a path that the node's owner chose readable under the name given, which may be a link. */
  reveal(path: string): void {
    const target = resolvePath("/", path);
    this.set(target, "read");
    if (target !== path && existsSync(target)) this.#links.set(path, target);
  }

  /** Puts this directory at `/tmp`, in place of an empty one. */
  useAsTemporary(directory: string): void {
    this.#temporary = directory;
  }

  accessTo(path: string): Access {
    return this.#byPath.get(path) ?? (path === "/" ? this.#rest : this.accessTo(dirname(path)));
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
    const mounts = ordered.flatMap(([path, access]) => {
      if (access !== "hide") return [access === "write" ? "--bind" : "--ro-bind", path, path];
      if (path === "/tmp" || this.accessTo(dirname(path)) === "hide") return [];
      return statSync(path).isDirectory() ? ["--tmpfs", path] : ["--ro-bind", "/dev/null", path];
    });
    const links = [...this.#links].filter(([path]) => this.accessTo(path) === "hide");
    return [
      ...(this.#rest === "read" ? ["--ro-bind", "/", "/"] : []),
      ...["--dev", "/dev", "--proc", "/proc"],
      ...this.#temporaryMounts([...this.#byPath.keys(), ...this.#links.keys()]),
      ...mounts,
      ...links.flatMap(([path, target]) => ["--symlink", target, path]),
      ...(this.#rest === "hide" ? ["--remount-ro", "/"] : []),
    ];
  }

  /** A command could leave a link where a later one's mount point is made, so those are made on empty file systems. */
  #temporaryMounts(paths: string[]): string[] {
    const temporary = this.#temporary;
    const tops = [...new Set(paths.flatMap((path) => /^\/tmp\/[^/]+/.exec(path) ?? []))];
    const isBlocked = (top: string): boolean =>
      isLink(temporary + top.slice("/tmp".length)) || !statSync(top).isDirectory();
    if (!temporary || tops.some(isBlocked)) return ["--tmpfs", "/tmp"];
    return ["--bind", temporary, "/tmp", ...tops.flatMap((top) => ["--tmpfs", top])];
  }
}
