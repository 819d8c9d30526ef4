// V8 sizes its heap for a machine's whole memory, and for garbage that is objects. Heavy file work needs other rules.
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { isMainThread } from "node:worker_threads";

const collectEveryMs = 50;
const relaxAfterMs = 2000;
const slowGrowth = "--semi-space-growth-factor=1 --heap-growing-percent=100";
const usualGrowth = "--semi-space-growth-factor=2 --heap-growing-percent=0";

let collect: ((options: { type: "minor" }) => void) | undefined;
let collectedAtMs = 0;
let relaxing: NodeJS.Timeout | undefined;

/** A tree's entries all survive, which V8 would answer by letting 200 MB of garbage pile up around them. */
function slowHeapGrowth(): void {
  if (relaxing?.refresh()) return;
  setFlagsFromString(slowGrowth);
  relaxing = setTimeout(() => {
    relaxing = undefined;
    setFlagsFromString(usualGrowth);
  }, relaxAfterMs).unref();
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
  collectedAtMs = performance.now();
}
