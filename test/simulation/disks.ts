import fs from "node:fs";
import { memfs } from "memfs";

export const diskOf = (host: string) => `/simulated/${host}`;

type Call = (...args: unknown[]) => unknown;

/** memfs counts its file descriptors down from 2^31. */
const isSimulated = (file: unknown) =>
  typeof file === "number" ? file > 2 ** 30 : typeof file === "string" && file.startsWith(diskOf(""));

/** The disks of all hosts, in memory. The product's own file code runs on them. */
export class Disks {
  /** Paths under which nothing new can be written. */
  readonly full = new Set<string>();
  readonly #memory = memfs().fs;

  /** Functions to put in place of those of `fs` or `fs.promises`. They leave real files to the real ones. */
  inPlaceOf(real: typeof fs | typeof fs.promises) {
    const simulated = real === fs ? this.#memory : this.#memory.promises;
    const names = Object.keys(real).filter((name) => /^[a-z]/.test(name) && (real !== fs || name.endsWith("Sync")));
    return Object.fromEntries(
      names.flatMap((name) => {
        const [original, standIn] = [Reflect.get(real, name), Reflect.get(simulated, name)];
        if (typeof original !== "function" || typeof standIn !== "function") return [];
        // A link's own path comes second.
        const pathAt = name.startsWith("symlink") ? 1 : 0;
        const either: Call = (...args) => {
          if (!isSimulated(args[pathAt])) return original(...args);
          const fault = /^(write|append)File/.test(name) && this.#faultAt(String(args[0]));
          if (fault && real === fs) throw fault;
          return fault ? Promise.reject(fault) : standIn.apply(simulated, args);
        };
        return [[name, Object.assign(either, "native" in original && { native: either })]];
      }),
    );
  }

  #faultAt(path: string) {
    if (![...this.full].some((directory) => path.startsWith(directory))) return undefined;
    return Object.assign(new Error(`ENOSPC: no space left on device, write '${path}'`), { code: "ENOSPC" });
  }
}
