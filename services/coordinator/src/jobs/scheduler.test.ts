import { sleep, systemClock } from "@baton/runtime";
import { expect, onTestFinished, test, vi } from "vitest";
import { Scheduler } from "./scheduler.ts";

test.each([
  ["a quick job keeps to whole intervals", 30, [1000, 2000, 3000, 4000]],
  ["a job that takes most of an interval rests for the next", 900, [1000, 3000]],
  ["a job that takes longer never overlaps itself", 2200, [1000, 4000]],
])("%s", async (_, jobMs, expected) => {
  vi.useFakeTimers({ now: 0 });
  onTestFinished(() => void vi.useRealTimers());
  const clock = { ...systemClock, monotonic: () => Date.now() };
  const scheduler = new Scheduler(clock, expect.unreachable);
  const starts: number[] = [];
  scheduler.every(1000, () => {
    starts.push(clock.now());
    return sleep(clock, jobMs);
  });
  await vi.advanceTimersByTimeAsync(4500);
  scheduler.stop();
  await vi.advanceTimersByTimeAsync(10_000);
  expect(starts).toEqual(expected);
});
