import { expect, test } from "vitest";
import { backoffMs } from "./backoff.ts";

test.each([
  [0, 0, 100],
  [3, 0, 800],
  [3, 1, 1000],
  [4, 0, 1000],
  [5000, 0.4, 1100],
])("after %i failures with a jitter of %d, the wait is %i ms", (failures, jitter, expected) => {
  expect(backoffMs({ firstMs: 100, maxMs: 1000 }, failures, jitter)).toBe(expected);
});
