// V8 sizes its heap for a machine's whole memory, and for garbage that is objects. Heavy file work needs other rules.
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { isMainThread } from "node:worker_threads";

const collectEveryMs = 50;
/** A stream's bytes are copied several times on their way, and 64 MB of such copies start a full collection. */
const collectEveryBytes = 4 * 2 ** 20;
const restrainEveryMs = 200;
const relaxAfterMs = 2000;
/** A process of this size gives up some speed to stay under 300 MB. */
const tightBytes = 235 * 2 ** 20;
const growth = {
  usual: "--semi-space-growth-factor=2 --heap-growing-percent=0",
  // A stream leaves little on the heap. With less room than this, each of its packs would cause a full collection.
  stream: "--semi-space-growth-factor=1 --heap-growing-percent=300",
  slow: "--semi-space-growth-factor=1 --heap-growing-percent=100",
  tight: "--semi-space-growth-factor=1 --heap-growing-percent=25",
};

let collect: ((options: { type: "minor" }) => void) | undefined;
let collectedAtMs = Number.NEGATIVE_INFINITY;
let streamedBytes = 0;
let restrainedAtMs = Number.NEGATIVE_INFINITY;
let pathsHandledAtMs = Number.NEGATIVE_INFINITY;
let relaxing: NodeJS.Timeout | undefined;
let mallocTrim: Promise<((keptBytes: number) => void) | undefined> | undefined;

/** glibc keeps each thread's freed buffers, 60 MB in all, until it is asked for them. Other C libraries lack the call. */
function returnFreedMemory(): void {
  mallocTrim ??= import("koffi")
    .then(({ default: koffi }) => koffi.load(null).func("int malloc_trim(size_t)"))
    .catch(() => undefined);
  void mallocTrim.then((trim) => trim?.(0));
}

/** A tree's pages survive for a while, which V8 would answer by letting 200 MB of garbage pile up around them. */
function restrainGrowth(rule: string): void {
  const isTight = process.memoryUsage.rss() > tightBytes;
  const handlesPaths = performance.now() - pathsHandledAtMs < relaxAfterMs;
  setFlagsFromString(isTight && handlesPaths ? growth.tight : rule);
  if (isTight) returnFreedMemory();
  relaxing ??= setTimeout(() => setFlagsFromString(growth.usual), relaxAfterMs).unref();
  relaxing.refresh();
  restrainedAtMs = performance.now();
}

/**
 * Heavy file work calls this as it goes. Its garbage is mostly small buffers, which V8 would keep until it ran a full
 * collection. That costs fifty times as much as collecting young objects.
 */
export function collectGarbage(handled: "paths" | "packs"): void {
  if (handled === "paths") pathsHandledAtMs = performance.now();
  if (performance.now() - collectedAtMs >= collectEveryMs) collectYoung(growth.slow);
}

/** The same for a stream, which may pass hundreds of megabytes in that time. */
export function collectAfter(bytes: Uint8Array): void {
  streamedBytes += bytes.length;
  if (streamedBytes >= collectEveryBytes) collectYoung(growth.stream);
}

function collectYoung(rule: string): void {
  streamedBytes = 0;
  if (isMainThread && performance.now() - restrainedAtMs > restrainEveryMs) restrainGrowth(rule);
  if (!collect) {
    setFlagsFromString("--expose-gc");
    collect = runInNewContext("gc");
  }
  collect?.({ type: "minor" });
  collectedAtMs = performance.now();
}
