import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import * as fs from "node:fs";
import { rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { monitorEventLoopDelay } from "node:perf_hooks";
import { setImmediate, setTimeout } from "node:timers/promises";
import { type Blob, type BlobStore, hasCode, TreeChanges } from "@baton/protocol";
import { restore, Tracker } from "@baton/workspace";
import type { Figure } from "./measure.ts";

/** The workspace library alone: blobs go to a local file, and no coordinator commits anything. */
export async function benchCheckpoints(): Promise<Figure[]> {
  const figures: Figure[] = [];
  for (const bench of [tinyWorkspace, mediumRepository, largeTree]) {
    const directory = fs.mkdtempSync(join(tmpdir(), "baton-bench-"));
    const blobs = new FileStore(join(directory, "blobs"));
    try {
      figures.push(...(await bench(join(directory, "root"), blobs)));
    } finally {
      await blobs.close();
      await rm(directory, { recursive: true });
    }
  }
  return figures;
}

async function tinyWorkspace(root: string, blobs: BlobStore): Promise<Figure[]> {
  const tracker = await restore({ root, tree: new Map(), blobs });
  const edit = (): void => fs.writeFileSync(join(root, "notes"), randomBytes(1024));
  return [
    {
      name: "checkpoint, 1 file, after an edit",
      value: await median(2000, edit, () => tracker.checkpoint(["notes"])),
      unit: "ms",
    },
    {
      name: "checkpoint, 1 file, after a command",
      value: await median(2000, edit, () => tracker.checkpoint()),
      unit: "ms",
    },
  ];
}

async function mediumRepository(root: string, blobs: BlobStore): Promise<Figure[]> {
  await fill(root, 10_000, 1024);
  await fill(join(root, "node_modules"), 1000, 1024);
  fs.writeFileSync(
    join(root, ".gitignore"),
    ["node_modules/", "dist/", "coverage/", "*.log", "*.tmp", ".env*"].join("\n"),
  );
  const identity = ["-c", "user.name=Bench", "-c", "user.email=bench@example.com", "-c", "gc.auto=0"];
  for (const args of [["init"], ["add", "-A"], ["commit", "--no-gpg-sign", "--no-verify", "-qm", "all"], ["gc"]]) {
    execFileSync("git", [...identity, ...args], { cwd: root, stdio: "ignore" });
  }
  const tracker = new Tracker({ root, tree: new Map(), blobs });
  const first = await timed(() => tracker.checkpoint());
  const edit = (): void => fs.writeFileSync(join(root, pathOf(0)), randomBytes(1024));
  const afterEdit = await median(200, edit, () => tracker.checkpoint([pathOf(0)]));
  const afterCommand = await median(21, edit, () => tracker.checkpoint());
  edit();
  const { changes, sentBytes } = await tracker.checkpoint();
  return [
    { name: "checkpoint, 10,000 files, first", value: first, unit: "ms" },
    { name: "checkpoint, 10,000 files, after an edit", value: afterEdit, unit: "ms" },
    { name: "checkpoint, 10,000 files, after a command", value: afterCommand, unit: "ms" },
    {
      name: "checkpoint, 10,000 files, sent for a 1 KiB file",
      value: sentBytes + TreeChanges.encode(changes).finish().length,
      unit: "bytes",
    },
  ];
}

async function largeTree(root: string, blobs: BlobStore): Promise<Figure[]> {
  await fill(root, 100_000, 10_000);
  const tracker = new Tracker({ root, tree: new Map(), blobs });
  const figures = [
    ...(await watched("checkpoint, 100,000 files and 1 GB, first", () => tracker.checkpoint())),
    ...(await watched("checkpoint, 100,000 files and 1 GB, after a command", () => tracker.checkpoint())),
    ...(await watched("restore, 100,000 files and 1 GB", () =>
      restore({ root: `${root}-copy`, tree: tracker.tree, blobs }),
    )),
  ];
  fs.truncateSync(join(root, pathOf(0)), 5e9);
  const refusal = await timed(async () => {
    const outcome = await tracker.checkpoint().catch((error: unknown) => error);
    if (!hasCode(outcome, "too_large")) throw new Error("A 5 GB file was not refused.");
  });
  return [...figures, { name: "refusal of a 5 GB file among 100,000", value: refusal, unit: "ms" }];
}

function pathOf(index: number): string {
  return `package-${Math.floor(index / 1000)}/module-${Math.floor(index / 20) % 50}/file-${index}.ts`;
}

async function fill(root: string, count: number, size: number): Promise<void> {
  for (let index = 0; index < count; index++) {
    const file = join(root, pathOf(index));
    if (index % 20 === 0) {
      fs.mkdirSync(dirname(file), { recursive: true });
      await setImmediate();
    }
    fs.writeFileSync(file, randomBytes(size));
  }
}

async function timed(work: () => Promise<unknown>): Promise<number> {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

async function median(runs: number, prepare: () => void, work: () => Promise<unknown>): Promise<number> {
  const times: number[] = [];
  while (times.length < runs) {
    prepare();
    times.push(await timed(work));
  }
  return times.sort((a, b) => a - b)[runs >> 1] ?? Number.NaN;
}

async function watched(name: string, work: () => Promise<unknown>): Promise<Figure[]> {
  const delay = monitorEventLoopDelay({ resolution: 1 });
  const startBytes = process.memoryUsage.rss();
  let peakBytes = startBytes;
  const sampler = setInterval(() => {
    peakBytes = Math.max(peakBytes, process.memoryUsage.rss());
  }, 20);
  delay.enable();
  try {
    const value = await timed(work);
    // A delay is recorded only once the loop turns.
    await setTimeout(5);
    return [
      { name, value, unit: "ms" },
      { name: `${name}: longest event loop delay`, value: delay.max / 1e6, unit: "ms" },
      { name: `${name}: memory growth`, value: (peakBytes - startBytes) / 1e6, unit: "MB" },
    ];
  } finally {
    delay.disable();
    clearInterval(sampler);
  }
}

/** Keeps content out of the process, so that the memory measured is the library's. */
class FileStore implements BlobStore {
  readonly #places = new Map<string, { offset: number; size: number }>();
  readonly #file: Promise<fs.promises.FileHandle>;
  #size = 0;

  constructor(path: string) {
    this.#file = fs.promises.open(path, "w+");
  }

  async put(blobs: readonly Blob[]): Promise<void> {
    const start = this.#size;
    for (const { hash, bytes } of blobs) {
      this.#places.set(hash, { offset: this.#size, size: bytes.length });
      this.#size += bytes.length;
    }
    await (await this.#file).writev(
      blobs.map(({ bytes }) => bytes),
      start,
    );
  }

  async get(hashes: readonly string[]): Promise<Uint8Array[]> {
    const file = await this.#file;
    const contents: Uint8Array[] = [];
    for (const hash of hashes) {
      const place = this.#places.get(hash);
      if (!place) throw new Error(`No blob ${hash}.`);
      contents.push((await file.read(Buffer.allocUnsafe(place.size), 0, place.size, place.offset)).buffer);
    }
    return contents;
  }

  async close(): Promise<void> {
    await (await this.#file).close();
  }
}
