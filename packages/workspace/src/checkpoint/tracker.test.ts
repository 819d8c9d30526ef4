import { execFileSync, spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { chunkOf, recordsOf } from "@baton/packs";
import { limits } from "@baton/protocol";
import { expect, onTestFinished, test, vi } from "vitest";
import {
  capture,
  contents,
  directory,
  fingerprint,
  git,
  home,
  newPath,
  noChanges,
  repository,
  Session,
  travel,
  write,
} from "../../test/support.ts";
import { numberCodec } from "../compact/codecs.ts";
import { PathMap } from "../compact/path-map.ts";
import { settledStamp } from "../disk/disk.ts";
import { Pacer } from "../disk/pacer.ts";
import { leftBehind } from "./left-behind.ts";
import { tooLarge } from "./size-limit.ts";
import { type Checkpoint, Tracker } from "./tracker.ts";

vi.mock("node:fs", async (original) => {
  const real = await original<typeof fs>();
  return {
    ...real,
    openSync: vi.fn(real.openSync),
    readSync: vi.fn(real.readSync),
    readdirSync: vi.fn(real.readdirSync),
  };
});

const summary = ({ changes }: Checkpoint) =>
  [...Array.from(changes.changed.keys(), (path) => `+${path}`), ...changes.removed.map((path) => `-${path}`)].sort();

test("only what changed is sent, and small content rides in the append", async () => {
  const big = randomBytes(3 * limits.blobBytes);
  const root = directory({ big, small: "1" });
  const { session, tracker } = await capture(root);
  expect(await session.commit(tracker)).toMatchObject({ changes: noChanges, sentBytes: 0 });

  big[limits.blobBytes + 1] ^= 1;
  write(root, { big });
  const { sentBytes } = await session.commit(tracker);
  expect(sentBytes).toBeGreaterThan(0);
  expect(sentBytes).toBeLessThanOrEqual(limits.blobBytes);

  fs.renameSync(join(root, "big"), join(root, "moved"));
  write(root, { small: "22", twin: "22" });
  const checkpoint = await session.commit(tracker);
  expect(summary(checkpoint)).toEqual(["+moved", "+small", "+twin", "-big"]);
  expect(checkpoint.sentBytes).toBe(2);
  expect(recordsOf(checkpoint.pack).map(chunkOf)).toContainEqual(Buffer.from("22"));
});

test("paths that are gone are forgotten, and those that stay keep their inodes", async () => {
  const root = directory({ ".gitignore": "*.log", kept: "1" });
  const { session, tracker } = await capture(root);
  await session.commit(tracker);
  write(root, Object.fromEntries(Array.from({ length: 10_100 }, (_, at) => [`many/${at}`, ""])));
  await session.commit(tracker);
  fs.rmSync(join(root, "many"), { recursive: true });
  await session.commit(tracker);
  expect(tracker.knownPaths).toBeGreaterThan(10_000);

  fs.renameSync(join(root, "kept"), join(root, "kept.log"));
  expect(summary(await session.commit(tracker, "command"))).toEqual(["+kept.log", "-kept"]);
  expect(tracker.knownPaths).toBe(3);
});

test("content that returns is sent again, since the store may have dropped it", async () => {
  const root = directory({ a: "first" });
  const { session, tracker } = await capture(root);
  for (const a of ["second", "first"]) {
    write(root, { a });
    expect((await session.commit(tracker, ["a"])).sentBytes).toBe(a.length);
  }
});

test("reported paths are read without a scan, and by the ignore rules", async () => {
  const root = directory({ ".gitignore": "*.log\nout/", "src/a": "1" });
  const { session, tracker } = await capture(root);
  write(root, { "src/a": "2", "src/new/b": "1", "src/x.log": "1", "out/c": "1", unreported: "1" });
  const reported = [join(root, "src/a"), "src/new/b", "./src/x.log", "out/c"];
  expect(summary(await session.commit(tracker, reported))).toEqual(["+src/a", "+src/new", "+src/new/b"]);
  expect(summary(await session.commit(tracker))).toEqual(["+unreported"]);
});

test.each([
  ["a link to a file", "link", ["+dir/a"]],
  ["a link to a directory", "dirlink/a", ["+dir/a"]],
  ["a hard link", "hard", ["+hard", "+twin"]],
  ["ignore rules", ".gitignore", ["+.gitignore"]],
])("a reported write to %s is followed to its effects", async (_, path, expected) => {
  const root = directory({ "dir/a": "1", link: "-> dir/a", dirlink: "-> dir", hard: "1" });
  fs.linkSync(join(root, "hard"), join(root, "twin"));
  const { session, tracker } = await capture(root);
  write(root, { [path]: "twin" });
  expect(summary(await session.commit(tracker, [path]))).toEqual(expected);
});

test("a file and a directory can take each other's place", async () => {
  const root = directory({ a: "file", "b/c": "1" });
  const { session, tracker } = await capture(root);
  for (const name of ["a", "b"]) fs.rmSync(join(root, name), { recursive: true });
  write(root, { "a/d": "1", b: "file" });
  expect(summary(await session.commit(tracker, ["a/d", "b"]))).toEqual(["+a", "+a/d", "+b", "-b/c"]);
});

test("an edit that keeps the size and the modification time is seen", async () => {
  const root = directory({ a: "0" });
  const { session, tracker } = await capture(root);
  for (const a of "123456789") {
    write(root, { a });
    fs.utimesSync(join(root, "a"), 1, 1);
    expect(summary(await session.commit(tracker))).toEqual(["+a"]);
  }
});

test.each([
  [10_000.5, 10_005, false],
  [10_000.5, 10_100, true],
  [10_000, 11_500, false],
  [10_000, 12_500, true],
  [99_000.5, 10_000, false],
])("a file changed at %d and read at %d has a stamp to trust: %s", (ctimeMs, nowMs, trusted) => {
  expect(settledStamp({ ctimeMs } as fs.Stats, nowMs) !== undefined).toBe(trusted);
});

test("after a restore no file is read again, and a reported edit opens that file alone", async () => {
  const { session, away, tracker } = await travel(directory({ a: "1", "b/c": "2" }));
  const [opened, listed] = [vi.mocked(fs.openSync).mockClear(), vi.mocked(fs.readdirSync)];
  await session.commit(tracker);
  expect(opened).not.toHaveBeenCalled();
  write(away, { a: "3" });
  listed.mockClear();
  await session.commit(tracker, ["a"]);
  expect(opened.mock.calls.map(([path]) => path)).toEqual([join(away, "a")]);
  expect(listed).not.toHaveBeenCalled();
});

test("nested repositories, one with no commit, are captured and nothing is touched", async () => {
  const root = repository({ a: "1" });
  git(root, "clone", "-q", ".", "nested");
  git(root, "init", "sub");
  write(root, { "sub/draft": "1" });
  const before = fingerprint(root);
  const { away } = await travel(root);
  expect(fingerprint(root)).toEqual(before);
  expect(git(join(away, "nested"), "log", "--format=%s")).toBe("first");
  expect(git(join(away, "sub"), "status", "--short")).toBe("?? draft");
});

test("a home directory, a directory above it and Baton's own home are refused", async () => {
  await expect(capture(home)).rejects.toThrow("your home directory");
  await expect(capture(dirname(home))).rejects.toThrow("your home directory");
  const root = directory();
  await expect(capture(root, [root])).rejects.toThrow("Baton's own data");
});

test("a path too long to store fails the checkpoint with its cause, until it is ignored", async () => {
  const root = directory({ a: "1" });
  const { session, tracker } = await capture(root);
  const path = `deep/${`${"é".repeat(100)}/`.repeat(11)}file`;
  write(root, { [path]: "1" });
  await expect(session.commit(tracker, [path])).rejects.toThrow(/A path under deep.* is over the 2048 bytes/);
  write(root, { ".gitignore": "deep" });
  expect(summary(await session.commit(tracker))).toEqual(["+.gitignore"]);
});

test.each([[undefined], [["data/disk.img"]]])("a 5 GB file is refused unread (reported: %j)", async (reported) => {
  const root = directory({ a: "1", "data/disk.img": "" });
  const { session, tracker } = await capture(root);
  fs.truncateSync(join(root, "data/disk.img"), 5 * 2 ** 30);
  const reads = vi.mocked(fs.readSync).mockClear();
  await expect(session.commit(tracker, reported)).rejects.toMatchObject({
    code: "too_large",
    message: expect.stringContaining("limit of 4 GiB for a checkpoint. Largest: data/disk.img (5 GiB), a (1 B)."),
  });
  expect(reads).not.toHaveBeenCalled();
  write(root, { ".gitignore": "*.img" });
  const checkpoint = await session.commit(tracker, [".gitignore"]);
  expect([summary(checkpoint), checkpoint.stalePaths]).toEqual([["+.gitignore"], ["data/disk.img"]]);
});

test("too many files are named by the directory that holds them", async () => {
  const sizes = new PathMap(numberCodec);
  for (let index = 0; index < limits.maxWorkspaceFiles; index++) sizes.set(`web/deps/${index}`, 1);
  sizes.set("video", 1e9);
  const error = await tooLarge(sizes, new Pacer());
  expect(error.message).toContain("limit of 250,000 files for a checkpoint. Largest: web/deps (250,000 files), video");
});

test("a checkpoint that fails half way leaves the tree as it was, and the next one makes up for it", async () => {
  const root = directory({ a: "1" });
  const { session, tracker } = await capture(root);
  write(root, { a: "2", big: randomBytes(limits.blobBatchBytes + limits.blobBytes) });
  vi.spyOn(session, "put")
    .mockImplementationOnce(Session.prototype.put)
    .mockRejectedValueOnce(new Error("connection lost"));
  await expect(tracker.checkpoint(["a", "big"])).rejects.toMatchObject({ code: "unavailable" });
  expect(new Map(tracker.tree)).toEqual(session.current);
  session.stored.clear();
  expect(summary(await session.commit(tracker, []))).toEqual(["+a", "+big"]);
});

test("a missing root is a failure, not an empty tree", async () => {
  const root = directory({ a: "1" });
  const { tracker } = await capture(root);
  fs.rmSync(root, { recursive: true });
  await expect(tracker.checkpoint(["a"])).rejects.toMatchObject({ code: "not_found" });
});

test("an unreadable file fails the checkpoint by name", async () => {
  const root = directory({ secret: "1" });
  // Root reads any file, so the refusal is staged.
  vi.mocked(fs.openSync).mockImplementationOnce((path) => {
    throw Object.assign(new Error(`EACCES: permission denied, open '${path}'`), { code: "EACCES" });
  });
  await expect(capture(root)).rejects.toThrow(/secret'\. Fix its permissions, or list it in \.gitignore/);
});

test.runIf(process.platform === "linux")(
  "FIFOs, sockets and names that aren't UTF-8 stay behind, and are named",
  async () => {
    const root = directory({ a: "1" });
    execFileSync("mkfifo", [join(root, "fifo"), join(root, ".gitignore")]);
    const server = spawn(process.execPath, ["-e", "net.createServer().listen('socket', () => console.log())"], {
      cwd: root,
    });
    onTestFinished(() => void server.kill());
    await once(server.stdout, "data");
    fs.writeFileSync(Buffer.concat([Buffer.from(`${root}/caf`), Buffer.of(0xe9)]), "1");
    fs.symlinkSync(Buffer.of(0xe9), join(root, "link"));
    expect((await capture(root)).session.paths()).toEqual(["a"]);
    expect((await leftBehind({ root })).paths).toEqual([".gitignore", "caf\uFFFD", "fifo", "link", "socket"]);
  },
);

/** Runs `meddle` after each read of content. */
async function captureWhile(root: string, meddle: (reads: number) => void) {
  const session = new Session();
  let reads = 0;
  await session.commit(new Tracker({ root, tree: new Map(), blobs: session, onProgress: () => meddle(++reads) }));
  const away = newPath();
  await session.restore(away);
  return contents(away);
}

const twoBlobs = (letter: string) => letter.repeat(2 * limits.blobBytes);

test("a file rewritten while it is read is never stored torn", async () => {
  const root = directory({ a: twoBlobs("a") });
  const { a } = await captureWhile(root, (reads) => reads === 1 && write(root, { a: `${twoBlobs("b")}b` }));
  expect(a === `${twoBlobs("b")}b`).toBe(true);
});

test("a file that is deleted before its turn is left out", async () => {
  const root = directory({ a: "1", b: "2" });
  expect(await captureWhile(root, () => fs.rmSync(join(root, "b"), { force: true }))).toEqual({ a: "1" });
});

test.each([
  ["a growing log is stored up to some point", "0123456789", (file: string) => fs.appendFileSync(file, "x"), []],
  ["a growing binary file keeps its earlier version", "\0", (file: string) => fs.appendFileSync(file, "x"), ["a"]],
  [
    "so does a text that is rewritten longer each time",
    "0",
    (file: string) => fs.writeFileSync(file, `${fs.statSync(file).size % 10}`.repeat(fs.statSync(file).size + 1)),
    ["a"],
  ],
])("%s", async (_, start, meddle, stalePaths) => {
  const root = directory({ a: "earlier" });
  const { session, tracker } = await capture(root);
  write(root, { a: start, b: "stored all the same" });
  const { readSync } = await vi.importActual<typeof fs>("node:fs");
  onTestFinished(() => void vi.mocked(fs.readSync).mockReset());
  vi.mocked(fs.readSync).mockImplementation(((...args: Parameters<typeof readSync>) => {
    meddle(join(root, "a"));
    return readSync(...args);
  }) as typeof readSync);
  const checkpoint = await session.commit(tracker);
  expect([summary(checkpoint), checkpoint.stalePaths]).toEqual([stalePaths[0] ? ["+b"] : ["+a", "+b"], stalePaths]);

  vi.mocked(fs.readSync).mockReset();
  expect(await session.commit(tracker)).toMatchObject({ stalePaths: [] });
  expect(session.current.get("a")?.size).toBe(fs.statSync(join(root, "a")).size);
});
