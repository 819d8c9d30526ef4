// Replaces all that is not repeatable in this process: time, randomness and the disks under /simulated.
import childProcess from "node:child_process";
import crypto from "node:crypto";
import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import os from "node:os";
import { setImmediate } from "node:timers/promises";
import FakeTimers from "@sinonjs/fake-timers";
import { Disks } from "./disks.ts";

/** In the future, because Postgres checks its own timeouts by the real clock, and they must not seem to be due. */
const startMs = Date.UTC(2099, 0);
/** The fake timers replace what this module exports. */
const realImmediate = setImmediate;

/** Resolves when nothing is left to run. The database driver writes from real immediates, so those are waited out too. */
async function quiescence() {
  do await realImmediate();
  while (process.getActiveResourcesInfo().includes("Immediate"));
}

/** Time passes only when everything is waiting for it, and then jumps to the next timer. */
export class World {
  readonly disks = new Disks();
  readonly #clock = FakeTimers.install({
    now: startMs,
    toFake: ["setTimeout", "clearTimeout", "setInterval", "clearInterval", "Date"],
    shouldClearNativeTimers: true,
  });
  readonly #undo: (() => void)[] = [];

  constructor(seed: number) {
    const stream = crypto.createCipheriv("aes-256-ctr", crypto.hash("sha256", `${seed}`, "buffer"), Buffer.alloc(16));
    let pool = Buffer.alloc(0);
    const bytes = (count: number) => {
      if (pool.length < count) pool = stream.update(Buffer.alloc(count + 65_536));
      const drawn = pool.subarray(0, count);
      pool = pool.subarray(count);
      return drawn;
    };
    const fill = (view: NodeJS.ArrayBufferView) => {
      new Uint8Array(view.buffer, view.byteOffset, view.byteLength).set(bytes(view.byteLength));
      return view;
    };
    const randomUUID = () =>
      bytes(16)
        .toString("hex")
        .replace(/^(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
    this.#replace(Math, { random: () => bytes(4).readUInt32BE() / 2 ** 32 });
    this.#replace(crypto, { randomBytes: (count: number) => Buffer.from(bytes(count)), randomUUID });
    this.#replace(globalThis.crypto, { getRandomValues: fill, randomUUID });
    // lru-cache takes a time of 0 for none.
    this.#replace(performance, { now: () => this.#clock.now - startMs + 1 });
    this.#replace(os, { uptime: () => 1e9 });
    this.#replace(AbortSignal, {
      timeout(ms: number) {
        const controller = new AbortController();
        setTimeout(() => controller.abort(new DOMException("Timed out", "TimeoutError")), ms);
        return controller.signal;
      },
    });
    this.#replace(fs, this.disks.inPlaceOf(fs));
    this.#replace(fs.promises, this.disks.inPlaceOf(fs.promises));
    // A pull runs `sync`, which these disks don't need. Any other program would take real time.
    this.#replace(childProcess, {
      execFile: (program: string, _: string[], done: (error?: Error) => void) =>
        done(program === "sync" ? undefined : new Error(`${program} is not simulated`)),
    });
    syncBuiltinESMExports();
  }

  /** Lets time pass until `work` settles. Fails if that takes over `withinMs` of virtual time. */
  async run<Result>(work: Promise<Result>, withinMs = 120_000): Promise<Result> {
    const deadlineMs = this.#clock.now + withinMs;
    let isSettled = false;
    const note = () => {
      isSettled = true;
    };
    work.then(note, note);
    for (await quiescence(); !isSettled; await quiescence()) {
      if (this.#clock.now > deadlineMs || this.#clock.countTimers() === 0)
        throw new Error(`Still waiting after ${withinMs} ms of virtual time`);
      this.#clock.next();
    }
    return work;
  }

  pass(ms: number) {
    return this.run(new Promise<void>((resolve) => setTimeout(resolve, ms)), ms);
  }

  /** Whatever still waits for a timer never runs. */
  end() {
    this.#clock.uninstall();
    for (const undo of this.#undo.splice(0)) undo();
    syncBuiltinESMExports();
  }

  #replace(target: object, members: Record<string, unknown>) {
    const originals = Object.keys(members).map((name) => [name, Reflect.get(target, name)]);
    this.#undo.push(() => Object.assign(target, Object.fromEntries(originals)));
    Object.assign(target, members);
  }
}
