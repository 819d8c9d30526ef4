import { execFile } from "node:child_process";
import { closeSync, constants, mkdtempSync, openSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { loadSpawner, type Pipe, type Spawner } from "../processes/spawner.ts";

/** Spreads the cost of starting `mkfifo`. */
const batchSize = 16;

/**
 * Real pipes. Node gives its children sockets instead, on which `echo > /dev/stderr` fails, and which can't be
 * emptied at the moment a shell exits.
 */
export class PipePool {
  readonly #spare: Pipe[] = [];
  #refill: Promise<void> | undefined;

  async take(loading: Promise<Spawner> = loadSpawner()): Promise<Pipe> {
    const spawner = await loading;
    for (;;) {
      const pipe = this.#spare.pop() ?? spawner.pipe();
      if (pipe) return pipe;
      this.#refill ??= this.#makeBatch().finally(() => {
        this.#refill = undefined;
      });
      await this.#refill;
    }
  }

  release(unused: Pipe): void {
    this.#spare.push(unused);
  }

  close(): void {
    for (const { readFd, writeFd } of this.#spare.splice(0)) {
      closeSync(readFd);
      closeSync(writeFd);
    }
  }

  async #makeBatch(): Promise<void> {
    const directory = mkdtempSync(join(tmpdir(), "baton-pipes-"));
    try {
      const paths = Array.from({ length: batchSize }, (_, index) => join(directory, String(index)));
      // The system's own comes first: PATH may lead into a workspace that a confined command can write to.
      await promisify(execFile)("mkfifo", paths, { env: { PATH: `/usr/bin:/bin:${process.env.PATH}` } });
      for (const path of paths) {
        const readFd = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
        this.#spare.push({ readFd, writeFd: openSync(path, constants.O_WRONLY) });
      }
    } finally {
      rmSync(directory, { recursive: true, force: true });
    }
  }
}
