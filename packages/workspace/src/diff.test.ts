import * as fs from "node:fs";
import { join } from "node:path";
import { limits } from "@baton/protocol";
import { build } from "esbuild";
import { expect, test } from "vitest";
import { commit, contents, directory, git, lines, repository, workedOn, write } from "../test/support.ts";
import { diffTrees } from "./diff.ts";

test("each changed file is listed, with a patch if it is text", async () => {
  const root = repository({ edited: "a\nb\n", deleted: "x\n", binary: "\0a", run: "", link: "-> old" });
  const { session } = await workedOn(root, (away) => {
    for (const name of ["deleted", "link"]) fs.rmSync(join(away, name));
    fs.chmodSync(join(away, "run"), 0o755);
    const huge = "x".repeat(limits.maxTextFileBytes + 1);
    commit(away, "agent", { edited: "a\nc\n", "dir/added": "é\n", binary: "\0b", huge, link: "-> new" });
  });
  expect(await diffTrees({ from: session.base, to: session.current, blobs: session })).toEqual([
    { path: "binary", change: "modified" },
    { path: "deleted", change: "deleted", patch: "--- a/deleted\n+++ /dev/null\n@@ -1,1 +0,0 @@\n-x\n" },
    { path: "dir/added", change: "added", patch: "--- /dev/null\n+++ b/dir/added\n@@ -0,0 +1,1 @@\n+é\n" },
    { path: "edited", change: "modified", patch: "--- a/edited\n+++ b/edited\n@@ -1,2 +1,2 @@\n a\n-b\n+c\n" },
    { path: "huge", change: "added" },
    { path: "link", change: "modified", patch: expect.stringMatching(/^-old$[\s\S]*^\+new$/m) },
    { path: "run", change: "mode" },
  ]);
});

test("git applies the patches", async () => {
  const root = directory({ "é b": `\uFEFF${lines({}, "\r\n")}`, open: "no end" });
  const { session, away } = await workedOn(root, (away) =>
    write(away, { "é b": `\uFEFF${lines({ 1: "new" }, "\r\n")}`, open: "still none" }),
  );
  const diffs = await diffTrees({ from: session.base, to: session.current, blobs: session });
  git(root, "apply", join(directory({ patch: diffs.map(({ patch }) => patch).join("") }), "patch"));
  expect(contents(root)).toEqual(contents(away));
});

test("a file that is not UTF-8 gets no patch, which would spoil its accents", async () => {
  const { session } = await workedOn(directory({ a: "a" }), (away) =>
    write(away, { b: Buffer.from("café", "latin1") }),
  );
  expect(await diffTrees({ from: session.base, to: session.current, blobs: session })).toEqual([
    { path: "b", change: "added" },
  ]);
});

test("it bundles for a browser", async () => {
  const stdin = { contents: 'export * from "@baton/workspace/diff"', resolveDir: import.meta.dirname };
  const { outputFiles } = await build({ stdin, bundle: true, platform: "browser", format: "esm", write: false });
  expect(outputFiles[0].text).toContain("diffTrees");
});
