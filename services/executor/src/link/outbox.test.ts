import { Append } from "@baton/protocol";
import { systemClock } from "@baton/runtime";
import { expect, test } from "vitest";
import { Outbox } from "./outbox.ts";

test.each([
  { running: 1, appends: 3, atOnce: [], later: [3] },
  { running: 64, appends: 40, atOnce: [16, 16], later: [8] },
  { running: 400, appends: 150, atOnce: [100], later: [50] },
])(
  "of $appends appends by $running sessions, only full batches go at once",
  async ({ running, appends, atOnce, later }) => {
    const batches: number[] = [];
    const outbox = new Outbox(systemClock, {
      async appends(batch) {
        batches.push(batch.length);
        return [];
      },
      live() {},
    });
    outbox.runningSessions = running;
    const results = Array.from({ length: appends }, () => outbox.addAppend(Append.create(), "log", 0));
    expect(batches.splice(0)).toEqual(atOnce);
    await Promise.all(results);
    expect(batches).toEqual(later);
  },
);
