// V8 sizes its heap for a machine's whole memory, and for garbage that is objects. Heavy file work needs other rules.
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { isMainThread } from "node:worker_threads";

const collectEveryMs = 50;
const trimEveryMs = 200;
const trimFromBytes = 220 * 2 ** 20;
const relaxAfterMs = 2000;
const slowGrowth = "--semi-space-growth-factor=1 --heap-growing-percent=30";
const usualGrowth = "--semi-space-growth-factor=2 --heap-growing-percent=0";

let collect: ((options: { type: "minor" }) => void) | undefined;
let collectedAtMs = 0;
let mallocTrim: Promise<((keptBytes: number) => void) | undefined> | undefined;
let trimmedAtMs = 0;
let relaxing: NodeJS.Timeout | undefined;

/** A tree's pages survive for a while, which V8 would answer by letting 200 MB of garbage pile up around them. */
function slowHeapGrowth(): void {
  if (relaxing?.refresh()) return;
  setFlagsFromString(slowGrowth);
  relaxing = setTimeout(() => {
    relaxing = undefined;
    setFlagsFromString(usualGrowth);
  }, relaxAfterMs).unref();
}

/** glibc keeps freed buffers for each thread, 60 MB of them in all, until it is asked for them. No other C library can be. */
function returnFreedMemory(): void {
  if (performance.now() - trimmedAtMs < trimEveryMs || process.memoryUsage.rss() < trimFromBytes) return;
  trimmedAtMs = performance.now();
  mallocTrim ??= import("koffi")
    .then(({ default: koffi }) => koffi.load(null).func("int malloc_trim(size_t)"))
    .catch(() => undefined);
  void mallocTrim.then((trim) => trim?.(0));
}

/**
 * Heavy file work calls this as it goes. Its garbage is mostly small buffers, which V8 would keep until it ran a full
 * collection. That costs fifty times as much as collecting young objects.
 */
export function collectGarbage(): void {
  if (performance.now() - collectedAtMs < collectEveryMs) return;
  if (isMainThread) slowHeapGrowth();
  if (!collect) {
    setFlagsFromString("--expose-gc");
    collect = runInNewContext("gc");
  }
  collect?.({ type: "minor" });
  if (isMainThread) returnFreedMemory();
  collectedAtMs = performance.now();
}
