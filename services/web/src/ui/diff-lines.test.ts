import { expect, test } from "vitest";
import { diffLines } from "./diff-lines.ts";

test("numbers lines by their hunk, and not past a cut", () => {
  const patch = "--- a/x\n+++ b/x\n@@ -7,3 +9,3 @@\n same\n--- old\n+new\n[40 bytes left out]\n+late\n";
  expect(diffLines(patch).map(({ kind, number, text }) => [kind, number, text])).toEqual([
    ["note", undefined, "@@ -7,3 +9,3 @@"],
    ["same", 9, "same"],
    ["removed", 8, "-- old"],
    ["added", 10, "new"],
    ["note", undefined, "[40 bytes left out]"],
    ["added", undefined, "late"],
  ]);
});
