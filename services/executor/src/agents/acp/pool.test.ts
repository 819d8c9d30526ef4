import { limits } from "@baton/protocol";
import { systemClock } from "@baton/runtime";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { ProcessPool } from "./pool.ts";
import type { RunningAgent } from "./running-agent.ts";

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

function poolOf(ids: string[]) {
  const pool = new ProcessPool(systemClock);
  for (const id of ids) pool.add(id, "key", { connection: { isOpen: true, end: async () => {} } } as RunningAgent);
  return pool;
}

test("a process ends when it has been idle for long, and never while it is at work", async () => {
  const pool = poolOf(["idle", "taken"]);
  for (const id of ["idle", "taken"]) pool.rest(id);
  expect([pool.take("taken", "other key"), pool.take("taken", "key")].map(Boolean)).toEqual([false, true]);
  await vi.advanceTimersByTimeAsync(limits.agent.idleMs);
  expect([pool.has("idle"), pool.has("taken")]).toEqual([false, true]);
});

test("past the limit, those that have been idle longest end", async () => {
  const idle = Array.from({ length: limits.agent.maxIdle + 2 }, (_, n) => `${n}`);
  const pool = poolOf(["busy", ...idle]);
  for (const id of idle) pool.rest(id);
  await vi.advanceTimersByTimeAsync(0);
  expect(["busy", ...idle].filter((id) => !pool.has(id))).toEqual(["0", "1"]);
});
