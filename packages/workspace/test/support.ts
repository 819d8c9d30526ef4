import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { buildPack, chunkOf, emptyRoot, recordsOf, TreeReader } from "@baton/packs";
import { type Blob, type ContentStore, limits } from "@baton/protocol";
import { afterAll, expect, vi } from "vitest";
import { type BringBackOptions, bringBack, DirectoryRecord, pull, restore, Tracker, type Tree } from "../src/index.ts";

const sandbox = fs.realpathSync(fs.mkdtempSync(join(tmpdir(), "baton-workspace-")));
afterAll(() => {
  execFileSync("chmod", ["-R", "u+rwx", sandbox]);
  fs.rmSync(sandbox, { recursive: true });
});

export type Files = Record<string, string | Uint8Array>;

/** A new directory. A path that ends in `/` is a directory, and content that begins with `-> ` makes a link. */
export function directory(files: Files = {}) {
  const root = join(fs.mkdtempSync(join(sandbox, "t")), "my répo");
  fs.mkdirSync(root);
  write(root, files);
  return root;
}

export const newPath = () => join(directory(), "new");

export const home = directory({ ".gitconfig": "[user]\nname = Test\nemail = test@example.com\n" });
vi.stubEnv("HOME", home);
vi.stubEnv("TMPDIR", directory());
vi.stubEnv("GIT_CONFIG_NOSYSTEM", "1");
vi.stubEnv("XDG_CONFIG_HOME", undefined);
vi.stubEnv("GIT_CONFIG_GLOBAL", undefined);

export function write(root: string, files: Files) {
  for (const [path, content] of Object.entries(files)) {
    const place = join(root, path);
    fs.mkdirSync(path.endsWith("/") ? place : dirname(place), { recursive: true });
    if (typeof content === "string" && content.startsWith("-> ")) fs.symlinkSync(content.slice(3), place);
    else if (!path.endsWith("/")) fs.writeFileSync(place, content);
  }
}

/** The inverse of `directory`, leaving out `.git`. Only empty directories are listed. */
export function contents(root: string, prefix = ""): Record<string, string> {
  const files: Record<string, string> = {};
  for (const item of fs.readdirSync(join(root, prefix), { withFileTypes: true })) {
    const path = prefix + item.name;
    if (item.name === ".git") continue;
    if (item.isSymbolicLink()) files[path] = `-> ${fs.readlinkSync(join(root, path))}`;
    else if (item.isFile()) files[path] = fs.readFileSync(join(root, path), "utf8");
    else if (fs.readdirSync(join(root, path)).length === 0) files[`${path}/`] = "";
    else Object.assign(files, contents(root, `${path}/`));
  }
  return files;
}

/** Changes if anything under the root is written, renamed or touched. */
export function fingerprint(root: string) {
  return ["", ...fs.readdirSync(root, { recursive: true, encoding: "utf8" })].sort().map((path) => {
    const { ino, ctimeNs } = fs.lstatSync(join(root, path), { bigint: true });
    return `${path} ${ino} ${ctimeNs}`;
  });
}

export function git(root: string, ...args: string[]) {
  const options = ["-c", "init.defaultBranch=main", "-c", "protocol.file.allow=always"];
  return execFileSync("git", [...options, ...args], { cwd: root, encoding: "utf8", stdio: "pipe" }).trimEnd();
}

export function commit(root: string, message: string, files: Files = {}) {
  write(root, files);
  git(root, "add", "-A");
  git(root, "commit", "-m", message);
  return git(root, "rev-parse", "HEAD");
}

export function repository(files: Files, ...initArgs: string[]) {
  const root = directory();
  git(root, "init", ...initArgs);
  commit(root, "first", files);
  return root;
}

/** A session's stored files, as strict as a coordinator may be: it drops a blob once no tree names it. */
export class Session implements ContentStore {
  readonly stored = new Map<string, Uint8Array>();
  readonly current: Tree = new Map();
  treeRoot = emptyRoot;
  base: Tree = new Map();
  start: Tree = new Map();
  origin?: string;
  fetchedBytes = 0;
  #home?: string;

  async put(blobs: readonly Blob[]) {
    checkBatch(blobs.map((blob) => blob.bytes));
    for (const { hash, bytes } of blobs) {
      expect(createHash("sha256").update(bytes).digest("hex")).toBe(hash);
      this.stored.set(hash, Uint8Array.from(bytes));
    }
  }

  async get(hashes: readonly string[]) {
    const blobs = hashes.map((hash) => this.stored.get(hash) ?? expect.unreachable(`no blob ${hash}`));
    this.fetchedBytes += checkBatch(blobs);
    return blobs;
  }

  async missing(hashes: readonly string[]) {
    return hashes.filter((hash) => !this.stored.has(hash));
  }

  putPack(pack: Uint8Array) {
    return this.put(recordsOf(pack).map((record) => ({ hash: record.hash, bytes: chunkOf(record) })));
  }

  async getPack(hashes: readonly string[]) {
    const blobs = await this.get(hashes);
    return buildPack(hashes.map((hash, at) => ({ hash, bytes: blobs[at] as Uint8Array })));
  }

  /** Pages are not counted as fetched. */
  readonly reader = () => new TreeReader(async (hashes) => hashes.map((hash) => this.stored.get(hash) as Uint8Array));

  get options() {
    return { tree: this.current, treeRoot: this.treeRoot, blobs: this, reader: this.reader() };
  }

  track(root: string, neverCopy?: string[]) {
    return new Tracker({ root, ...this.options, neverCopy });
  }

  restore(root: string, asideDir?: string) {
    return restore({ root, ...this.options, asideDir });
  }

  async commit(tracker: Tracker, changed?: Parameters<Tracker["checkpoint"]>[0]) {
    const checkpoint = await tracker.checkpoint(changed);
    expect(checkBatch(recordsOf(checkpoint.pack).map(chunkOf))).toBeLessThanOrEqual(limits.inlineBlobBytes);
    await this.putPack(checkpoint.pack);
    for (const path of checkpoint.changes.removed) this.current.delete(path);
    for (const [path, entry] of checkpoint.changes.changed) this.current.set(path, entry);
    const named = new Set(
      [this.current, this.base, this.start].flatMap((tree) => [...tree.values()]).flatMap((entry) => entry.chunks),
    );
    this.treeRoot = checkpoint.root;
    await this.reader().mark(this.treeRoot, named, new Set());
    expect(await this.reader().tree(this.treeRoot)).toEqual(this.current);
    expect([...named].filter((hash) => !this.stored.has(hash))).toEqual([]);
    for (const hash of this.stored.keys()) if (!named.has(hash)) this.stored.delete(hash);
    return checkpoint;
  }

  /** Merges into a directory, leaving the base as it is. */
  pull(root: string, options: Partial<BringBackOptions> = {}) {
    const { base, current: theirs } = this;
    return bringBack({ root, base, theirs, blobs: this, sessionId: "s1", keepDir: newPath(), ...options });
  }

  /** Pulls as the command does: the base moves on, and conflicts are remembered. `origin` has the session's base. */
  pullAgain(root: string, { isUntouched = true } = {}) {
    const isOwn = root === this.origin;
    this.#home ??= newPath();
    return pull({
      root,
      home: this.#home,
      sessionId: "s1",
      base: isOwn ? this.base : new Map(),
      theirs: this.current,
      blobs: this,
      start: async () => ({ tree: this.start, isUntouched }),
      saveBase: isOwn ? async (base) => void Object.assign(this, { base: new Map(base) }) : undefined,
    });
  }

  sentFrom(root: string) {
    this.advanceBase();
    [this.origin, this.start] = [root, this.base];
    this.#home ??= newPath();
    new DirectoryRecord(this.#home, "s1", root).save();
  }

  advanceBase() {
    this.base = new Map(this.current);
  }

  /** The paths held, without git's own. */
  paths() {
    return [...this.current.keys()].filter((path) => !/(^|\/)\.git(\/|$)/.test(path)).sort();
  }
}

function checkBatch(blobs: Uint8Array[]) {
  const bytes = blobs.reduce((sum, blob) => sum + blob.length, 0);
  expect(blobs.length).toBeLessThanOrEqual(limits.blobBatchCount);
  expect(bytes).toBeLessThanOrEqual(limits.blobBatchBytes);
  return bytes;
}

export async function capture(root: string, neverCopy?: string[]) {
  const session = new Session();
  const tracker = session.track(root, neverCopy);
  await session.commit(tracker);
  return { session, tracker };
}

/** Takes a directory to another node. */
export async function travel(root: string) {
  const { session } = await capture(root);
  session.sentFrom(root);
  const away = newPath();
  return { session, away, tracker: await session.restore(away) };
}

/** A session that left a directory, did some work elsewhere and took a checkpoint. */
export async function workedOn(root: string, work: (away: string) => unknown) {
  const { session, away, tracker } = await travel(root);
  const more = async (next: typeof work) => {
    next(away);
    await session.commit(tracker);
  };
  await more(work);
  return { session, away, more };
}

/** Ten numbered lines, some of them replaced. */
export function lines(edits: Record<number, string> = {}, end = "\n") {
  return Array.from({ length: 10 }, (_, index) => (edits[index] ?? `line ${index}`) + end).join("");
}

export const noChanges = { changed: { size: 0 }, removed: [] };
export const nothing = { written: [], deleted: [], merged: [], conflicts: [], branches: [] };
