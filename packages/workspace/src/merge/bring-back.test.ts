import * as fs from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { contents, directory, fingerprint, lines, newPath, nothing, workedOn, write } from "../../test/support.ts";
import { fileEntry } from "../tree.ts";

const remove = (root: string, ...paths: string[]) => {
  for (const path of paths) fs.rmSync(join(root, path), { recursive: true });
};

test("the agent's changes arrive, the user's stay, and what was displaced is kept", async () => {
  const root = directory({ both: lines(), agent: "1", user: "1", "gone/file": "bye", run: "x" });
  const { session } = await workedOn(root, (away) => {
    write(away, { both: lines({ 1: "agent" }), agent: "2", "new/file": "hi", "new/empty/": "", link: "-> agent" });
    remove(away, "gone");
    fs.chmodSync(join(away, "run"), 0o755);
  });
  write(root, { both: lines({ 8: "user" }), user: "2" });
  const expected = {
    ...nothing,
    written: ["agent", "link", "new/file", "run"],
    deleted: ["gone/file"],
    merged: ["both"],
  };

  const before = fingerprint(root);
  expect(await session.pull(root, { dryRun: true })).toEqual(expected);
  expect(fingerprint(root)).toEqual(before);

  const { keptIn, ...report } = await session.pull(root);
  expect(report).toEqual(expected);
  expect(contents(root)).toEqual({
    both: lines({ 1: "agent", 8: "user" }),
    agent: "2",
    user: "2",
    run: "x",
    "new/file": "hi",
    "new/empty/": "",
    link: "-> agent",
  });
  expect(fs.statSync(join(root, "run")).mode & 0o777).toBe(0o755);
  expect(contents(keptIn as string)).toEqual({ both: lines({ 8: "user" }), agent: "1", "gone/file": "bye", run: "x" });

  const after = fingerprint(root);
  expect(await session.pull(root)).toEqual(nothing);
  expect(fingerprint(root)).toEqual(after);
});

test("each kind of conflict keeps the user's version, with the agent's beside it", async () => {
  const root = directory({ line: lines(), binary: "a\0\n\n\nb", "user-deleted": "1", "agent-deleted": "1" });
  const { session } = await workedOn(root, (away) => {
    write(away, {
      line: lines({ 3: "agent" }),
      binary: "A\0\n\n\nb",
      "user-deleted": "2",
      added: "agent",
      "dir/x": "x",
    });
    remove(away, "agent-deleted");
  });
  const ours = { line: lines({ 3: "user" }), binary: "a\0\n\n\nB", "agent-deleted": "2", added: "user", dir: "file" };
  write(root, ours);
  remove(root, "user-deleted");
  const report = await session.pull(root);
  expect(contents(root)).toEqual({
    ...ours,
    "line.baton-theirs": lines({ 3: "agent" }),
    "binary.baton-theirs": "A\0\n\n\nb",
    "user-deleted.baton-theirs": "2",
    "added.baton-theirs": "agent",
    "dir.baton-theirs/x": "x",
  });
  expect(report.conflicts.map(({ path, theirsPath }) => [path, theirsPath])).toEqual([
    ["agent-deleted", undefined],
    ["added", "added.baton-theirs"],
    ["binary", "binary.baton-theirs"],
    ["dir", "dir.baton-theirs"],
    ["dir/x", "dir.baton-theirs/x"],
    ["line", "line.baton-theirs"],
    ["user-deleted", "user-deleted.baton-theirs"],
  ]);
  expect(await session.pull(root)).toEqual(report);
});

test("an agent's version that the user has since edited is not overwritten", async () => {
  const root = directory({ a: "base" });
  const { session } = await workedOn(root, (away) => write(away, { a: "agent" }));
  write(root, { a: "user", "a.baton-theirs": "notes" });
  await session.pull(root);
  expect(contents(root)).toEqual({ a: "user", "a.baton-theirs": "notes", "a.baton-theirs-2": "agent" });
});

test("a save in the middle of the merge is merged too", async () => {
  const root = directory({ a: lines() });
  const { session } = await workedOn(root, (away) => write(away, { a: lines({ 0: "agent" }) }));
  write(root, { a: lines({ 4: "early" }) });
  // The base's content is fetched after the user's file was read.
  const get = (hashes: readonly string[]) => {
    if (hashes.includes(session.base.get("a")?.chunks[0] ?? "")) write(root, { a: lines({ 4: "early", 8: "late" }) });
    return session.get(hashes);
  };
  await session.pull(root, { blobs: { get, put: session.put } });
  expect(contents(root)).toEqual({ a: lines({ 0: "agent", 4: "early", 8: "late" }) });
});

test.each([
  [".gitignore", ".env\ndata/"],
  [".gitignore", "*"],
  ["data/.gitignore", "*"],
])("what followed goes on following once %s holds %j, and only a deletion deletes", async (file, rules) => {
  const root = directory({ ".env": "1", "data/x.csv": "1", "data/edited": "1", "data/gone": "1" });
  const { session } = await workedOn(root, (away) => {
    write(away, { [file]: rules, "data/edited": "2", "data/cache": "ignored" });
    remove(away, "data/gone");
  });
  expect(await session.pull(root)).toMatchObject({ deleted: ["data/gone"] });
  expect(contents(root)).toMatchObject({ ".env": "1", "data/x.csv": "1", "data/edited": "2" });
  expect(session.paths()).not.toContain("data/cache");
});

test("a deleted directory stays for the sake of the user's new file in it", async () => {
  const root = directory({ "dir/old": "1" });
  const { session } = await workedOn(root, (away) => remove(away, "dir"));
  write(root, { "dir/new": "2" });
  await session.pull(root);
  expect(contents(root)).toEqual({ "dir/new": "2" });
});

test("nothing is written or deleted through a link, or in a path that is never copied", async () => {
  const outside = directory({ edited: "1", deleted: "1" });
  const root = directory({ "dir/edited": "1", "dir/deleted": "1" });
  const { session } = await workedOn(root, (away) => {
    write(away, { "dir/edited": "2", "dir/added": "2", "home/config": "agent", ".GIT/config": "agent" });
    remove(away, "dir/deleted");
  });
  remove(root, "dir");
  write(root, { dir: `-> ${outside}`, "home/": "" });
  await session.pull(root, { neverCopy: [join(root, "home")] });
  expect(contents(outside)).toEqual({ edited: "1", deleted: "1" });
  expect(Object.keys(contents(root))).toEqual(["dir", "dir.baton-theirs/added", "dir.baton-theirs/edited", "home/"]);

  session.current.set("../out", fileEntry("../out", 0o644, 0, []));
  await expect(session.pull(root)).rejects.toThrow("checkpoint is damaged");
});

test("a missing directory is refused, unless this is its first pull", async () => {
  const { session } = await workedOn(directory({ a: "1" }), (away) => write(away, { "b/c": "2" }));
  const root = newPath();
  await expect(session.pull(root)).rejects.toMatchObject({ code: "not_found" });
  expect((await session.pull(root, { base: new Map(), dryRun: true })).written).toEqual(["a", "b/c"]);
  expect(fs.existsSync(root)).toBe(false);
  await session.pull(root, { base: new Map() });
  expect(contents(root)).toEqual({ a: "1", "b/c": "2" });
});

test("a failed download changes nothing", async () => {
  const root = directory({ a: "1", b: "1" });
  const { session } = await workedOn(root, (away) => {
    write(away, { a: "2" });
    remove(away, "b");
  });
  const blobs = { put: session.put, get: () => Promise.reject(new Error("connection lost")) };
  await expect(session.pull(root, { blobs })).rejects.toThrow("connection lost");
  expect(contents(root)).toEqual({ a: "1", b: "1" });
});
