import { expect, test } from "vitest";
import { isWithinLease } from "./lease.ts";

test.each([
  ["both clocks are within it", 9999, 9999, true],
  ["it has run out", 10_000, 10_000, false],
  ["the laptop slept, and its monotonic clock with it", 3_600_000, 5, false],
  ["the wall clock was set back", -3_600_000, 10_000, false],
])("a lease of 10 s when %s", (_, wallMs, monotonicMs, good) => {
  expect(isWithinLease({ wallMs: 0, monotonicMs: 0 }, 10_000, { wallMs, monotonicMs })).toBe(good);
});
