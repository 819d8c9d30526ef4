import { randomBytes } from "node:crypto";
import * as fs from "node:fs";
import { join } from "node:path";
import { limits } from "@baton/protocol";
import { expect, test } from "vitest";
import {
  capture,
  contents,
  directory,
  git,
  newPath,
  noChanges,
  repository,
  Session,
  travel,
  write,
} from "../../test/support.ts";
import { directoryEntry, fileEntry, symlinkEntry } from "../tree.ts";
import { restore } from "./restore.ts";

test("files, modes, links and empty directories arrive, and the next checkpoint is empty", async () => {
  const files = { "bin/run": "#!/bin/sh", "empty/": "", link: "-> bin/run", dangling: "-> /no/where", "ro/é 1": "" };
  const root = directory(files);
  fs.chmodSync(join(root, "bin/run"), 0o4750);
  fs.chmodSync(join(root, "ro"), 0o555);
  const { session, away, tracker } = await travel(root);
  expect(contents(away)).toEqual(files);
  expect(fs.statSync(join(away, "bin/run")).mode & 0o7777).toBe(0o750);
  expect(fs.statSync(join(away, "ro")).mode & 0o777).toBe(0o555);
  expect((await session.commit(tracker)).changes).toMatchObject(noChanges);
});

test("a file of many batches arrives whole, with progress", async () => {
  const big = randomBytes(limits.blobBatchBytes + limits.blobBytes + 7);
  const { session } = await capture(directory({ big }));
  const root = newPath();
  const progress: number[][] = [];
  await restore({ root, ...session.options, onProgress: (...step) => progress.push(step) });
  expect(fs.readFileSync(join(root, "big")).equals(big)).toBe(true);
  expect(progress[0]?.[0]).toBeLessThan(big.length);
  expect(progress.at(-1)).toEqual([big.length, big.length]);
});

test("over an old copy, matching and ignored files stay and the rest is set aside", async () => {
  const files = { ".gitignore": "node_modules\n", same: "same", edited: "new", "was-file/x": "x", "was-dir": "f" };
  const { session } = await capture(directory(files));
  const displaced = { edited: "old", "was-file": "f", "was-dir/y": "y", "extra/z": "z" };
  const root = directory({ ...displaced, same: "same", "node_modules/m": "m" });
  const aside = newPath();
  await session.restore(root, aside);
  expect(contents(root)).toEqual({ ...files, "node_modules/m": "m" });
  expect(contents(join(aside, fs.readdirSync(aside)[0]))).toEqual(displaced);
  expect(session.fetchedBytes).toBe("node_modules\nnewxf".length);
});

test("what a stray .gitignore hid is set aside too", async () => {
  const { session } = await capture(directory({ a: "a" }));
  const root = directory({ ".gitignore": "hidden", hidden: "h" });
  await session.restore(root);
  expect(contents(root)).toEqual({ a: "a" });
});

test("a lock left by a killed git command neither travels nor survives a restore", async () => {
  const root = repository({ a: "a" });
  write(root, { ".git/index.lock": "" });
  const { session, away } = await travel(root);
  expect(fs.existsSync(join(away, ".git/index.lock"))).toBe(false);
  write(away, { ".git/index.lock": "" });
  await session.restore(away);
  git(away, "rm", "a");
  expect(git(away, "status", "--short")).toBe("D  a");
});

test("a path that is never copied is not touched", async () => {
  const { session } = await capture(directory({ "data/home/key": "theirs" }));
  const root = directory({ "data/home/key": "ours", "other/home/key": "ours", "other/extra": "x" });
  const neverCopy = [join(root, "data/home"), join(root, "other/home")];
  await restore({ root, ...session.options, neverCopy });
  expect(contents(root)).toEqual({ "data/home/key": "ours", "other/home/key": "ours" });
});

test.each([
  [[fileEntry("../out", 0o644, 0, [])]],
  [[fileEntry("/out", 0o644, 0, [])]],
  [[directoryEntry("a", 0o755), directoryEntry("a/..", 0o755)]],
  [[symlinkEntry("link", ".."), fileEntry("link/out", 0o644, 0, [])]],
  [[fileEntry("", 0o644, 0, [])]],
])("a damaged tree is refused before anything is written: %j", async (entries) => {
  const root = newPath();
  const tree = new Map(entries.map((entry) => [entry.path, entry]));
  await expect(restore({ root, tree, blobs: new Session() })).rejects.toThrow("checkpoint is damaged");
  expect(fs.readdirSync(join(root, ".."))).toEqual([]);
});

test("links already in the directory are replaced, not written through", async () => {
  const outside = directory({ file: "outside" });
  const { session } = await capture(directory({ "dir/file": "inside", file: "inside" }));
  const root = directory({ dir: `-> ${outside}`, file: `-> ${outside}/file` });
  await session.restore(root);
  expect(contents(root)).toEqual({ "dir/file": "inside", file: "inside" });
  expect(contents(outside)).toEqual({ file: "outside" });
});

test("damaged content is refused, and a later restore succeeds", async () => {
  const { session } = await capture(directory({ a: "good" }));
  const [[hash, bytes]] = session.stored;
  session.stored.set(hash, Buffer.from("evil"));
  const root = newPath();
  await expect(session.restore(root)).rejects.toThrow("content of a is damaged");
  session.stored.set(hash, bytes);
  await session.restore(root);
  expect(contents(root)).toEqual({ a: "good" });
});

test("over an earlier restore, only what differs is fetched or touched, and nothing is set aside", async () => {
  const source = directory({
    same: "same",
    edited: "1",
    "gone/f": "x",
    "was-dir/f": "x",
    "was-file": "x",
    link: "-> same",
  });
  const { session, tracker } = await capture(source);
  const root = newPath();
  const earlier = await session.restore(root);
  const { ino, ctimeMs } = fs.statSync(join(root, "same"));
  for (const path of ["gone", "was-dir", "was-file", "link"]) fs.rmSync(join(source, path), { recursive: true });
  write(source, { edited: "22", "was-dir": "-> same", "was-file/f": "333", link: "-> edited" });
  await session.commit(tracker);
  session.fetchedBytes = 0;
  await restore({ root, ...session.options, earlier });
  expect(contents(root)).toEqual(contents(source));
  expect(session.fetchedBytes).toBe(5);
  expect(fs.statSync(join(root, "same"))).toMatchObject({ ino, ctimeMs });
  expect(fs.existsSync(`${root}.aside`)).toBe(false);
});
