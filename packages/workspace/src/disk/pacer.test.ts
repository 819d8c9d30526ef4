import { collectGarbage } from "@baton/packs";
import { limits } from "@baton/protocol";
import { expect, onTestFinished, test, vi } from "vitest";
import { Pacer } from "./pacer.ts";

vi.mock("@baton/packs", () => ({ collectGarbage: vi.fn() }));

test.each([
  [3, false],
  [limits.fileThreads.fromFiles, true],
])("a job of %i paths that outlasts its slice collects garbage: %s", async (paths, collects) => {
  let nowMs = 0;
  const clock = vi.spyOn(performance, "now").mockImplementation(() => nowMs);
  onTestFinished(() => clock.mockRestore());
  vi.mocked(collectGarbage).mockClear();
  await new Pacer().each(Array(paths), () => {
    nowMs += 2 * limits.fileWorkSliceMs;
  });
  expect(vi.mocked(collectGarbage).mock.calls.length > 0).toBe(collects);
});
