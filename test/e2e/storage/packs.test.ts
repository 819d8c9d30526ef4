import { randomBytes } from "node:crypto";
import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Readable } from "node:stream";
import { buildPack, chunksAt, cutWhole, recordsOf, Search, sha256, updateTree } from "@baton/packs";
import { type Blob, type Event, type FileEntry, limits, parseTreeName } from "@baton/protocol";
import { systemClock as clock, systemRandom as random } from "@baton/runtime";
import { pino } from "pino";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { writeBackup } from "../../../services/coordinator/src/backup/format.ts";
import { restoreBackup } from "../../../services/coordinator/src/backup/restore.ts";
import { firstUser, ownedBy } from "../../../services/coordinator/src/session/access.ts";
import { blankSession } from "../../../services/coordinator/src/session/create.ts";
import { chunkOf, SessionEdit } from "../../../services/coordinator/src/session/edit.ts";
import { changeFiles, type FileEffect } from "../../../services/coordinator/src/session/files.ts";
import { scopeOf } from "../../../services/coordinator/src/storage/content.ts";
import { Places } from "../../../services/coordinator/src/storage/places/places.ts";
import { Storage } from "../../../services/coordinator/src/storage/storage.ts";
import { appendChunks } from "../../../services/coordinator/src/store/appends.ts";
import { saveFiles } from "../../../services/coordinator/src/store/files/trees.ts";
import { deleteSessions, saveSessions } from "../../../services/coordinator/src/store/sessions.ts";
import { openStore, transaction } from "../../../services/coordinator/src/store/store.ts";
import { migrationsDir } from "../../support/machines.ts";
import { createDatabase } from "../../support/servers/postgres.ts";

type Files = Record<string, string | Buffer>;

const { graceMs, historyMs } = limits.storage;
const blob = (content: string | Buffer): Blob => ({ hash: sha256(Buffer.from(content)), bytes: Buffer.from(content) });
const entryOf = (path: string, size: number, chunks: string[]): FileEntry => {
  return { path, kind: "file", mode: 0o644, size, chunks, target: "" };
};

async function newPlace() {
  const database = await createDatabase();
  const home = mkdtempSync(join(tmpdir(), "baton-storage-"));
  onTestFinished(() => database.stop().finally(() => rmSync(home, { recursive: true })));
  return { url: database.url, migrationsDir, home, storageUrl: undefined, env: {} };
}

/** A coordinator's storage on a real database, driven as its holders and its transactor would. */
async function open(place: "directory" | "postgres" = "directory", options?: Awaited<ReturnType<typeof newPlace>>) {
  options ??= await newPlace();
  const store = await openStore(options);
  onTestFinished(store.close);
  const { sql } = store;
  const places = new Places({ sql, isEmbedded: place === "directory" }, options);
  const errors: string[] = [];
  const log = pino({ level: "warn" }, { write: (line) => errors.push(line) });
  const storage = new Storage({ store, places, clock, random, log });
  const { content, trees } = storage;
  const directory = join(options.home, "data/packs");
  const packFiles = () => (existsSync(directory) ? readdirSync(directory).map((name) => join(directory, name)) : []);
  const stateOf = (id: string) =>
    blankSession(id, ownedBy(firstUser), { workspace: { kind: "scratch" }, settings: {} } as never, 0);

  const self = {
    options,
    store,
    storage,
    errors,
    packFiles,
    apply(id: string, turn: number, effects: FileEffect[]) {
      const edit = SessionEdit.ofNew(stateOf(id));
      edit.session.turn.number = Math.floor(turn);
      for (const effect of effects) changeFiles(edit, effect, { turn });
      return transaction(store, (tx) => tx.batch([...saveSessions(tx, [edit.session]), ...saveFiles(tx, [edit])]));
    },
    delete(id: string) {
      const edit = SessionEdit.ofNew(stateOf(id));
      edit.effects.deleted = true;
      return transaction(store, (tx) => tx.batch([...saveFiles(tx, [edit]), ...deleteSessions(tx, [edit.session])]));
    },
    put: (id: string, blobs: Blob[]) => content.put(scopeOf(id, firstUser.userId), recordsOf(buildPack(blobs))),
    /** Makes `files` the session's whole tree. With `inline`, the content rides in the append. */
    async checkpoint(id: string, turn: number, files: Files, inline = false) {
      const blobs: Blob[] = [];
      const changed = Object.entries(files).map(([path, text]) => {
        const bytes = Buffer.from(text);
        const chunks = [...chunksAt(bytes, cutWhole(bytes))];
        blobs.push(...chunks);
        return entryOf(
          path,
          bytes.length,
          chunks.map(({ hash }) => hash),
        );
      });
      const reader = trees.reader(scopeOf("the holder"));
      const root = await updateTree(
        reader,
        "",
        { changed: new Map(changed.map((entry) => [entry.path, entry])), removed: [] },
        (page) => void blobs.push(page),
      );
      if (!inline) await self.put(id, blobs);
      const base = (await trees.root(id, "current")) ?? "";
      const pack = buildPack(inline ? blobs : []);
      const checked = await trees.check({
        sessionId: id,
        trees: [{ name: "current", base, root }],
        pack,
        opensTurn: false,
      });
      const effects: FileEffect[] = checked ? [{ kind: "pack", ...checked }] : [];
      await self.apply(id, turn, [...effects, { kind: "set", tree: "current", root }]);
    },
    async read(id: string, name = "current") {
      const files: Record<string, string> = {};
      const tree = await trees.reader(scopeOf(id)).tree((await trees.root(id, name)) ?? "");
      for (const { path, chunks } of tree.values()) {
        files[path] = Buffer.concat(await content.chunks(scopeOf(id), chunks)).toString("latin1");
      }
      return files;
    },
    /** Lets time pass for all that is stored, and then tidies. */
    async pass(ms: number) {
      await sql`update baton.trees set at_ms = at_ms - ${ms}`;
      await sql`update baton.grants set used_at_ms = used_at_ms - ${ms}`;
      await sql`update baton.collections set due_at_ms = due_at_ms - ${ms}`;
      await sql`update baton.packs set sweep_at_ms = sweep_at_ms - ${ms}`;
      await sql`update baton.loose_files set remove_at_ms = remove_at_ms - ${ms}`;
      await storage.tidy();
    },
    /** How often each text occurs in all the packs. Short texts are stored as they are. */
    async copies(...texts: string[]) {
      const rows = await sql`select bytes from baton.pack_files`;
      const all = Buffer.concat([...rows.map(({ bytes }) => bytes), ...packFiles().map((path) => readFileSync(path))]);
      return texts.map((text) => all.toString("latin1").split(text).length - 1);
    },
  };
  return self;
}

describe.each(["directory", "postgres"] as const)("with packs in the %s place", (place) => {
  test("content is stored once, and deleting a session frees at once what only it named", async () => {
    const cluster = await open(place);
    await cluster.checkpoint("a", 1, { one: "<shared>", two: "<secret>" });
    await cluster.checkpoint("a", 1, { one: "<shared>", two: "<inline>" }, true);
    await cluster.checkpoint("b", 1, { other: "<shared>" });
    expect(await cluster.copies("<secret>", "<inline>")).toEqual([1, 1]);
    await expect(cluster.storage.content.chunks(scopeOf("b"), [blob("<secret>").hash])).rejects.toThrow("lacks");

    await cluster.delete("a");
    await cluster.pass(0);
    expect(await cluster.copies("<shared>", "<secret>", "<inline>")).toEqual([1, 0, 0]);
    expect(await cluster.read("b")).toEqual({ other: "<shared>" });
    await cluster.delete("b");
    await cluster.pass(0);
    expect(await cluster.storage.status()).toMatchObject({ packs: 0, bytes: 0 });
    expect(await cluster.copies("<shared>")).toEqual([0]);
    expect(cluster.errors).toEqual([]);
  });

  test("a backup has the packs of its moment, though they are freed while it is taken", async () => {
    const source = await open(place);
    // Large enough that the backup waits for its reader before it comes to the packs.
    await source.store.sql`insert into baton.rules select md5(n::text) from generate_series(1, 60000) n`;
    await source.checkpoint("a", 1, { f: "uploaded" });
    await source.checkpoint("a", 2, { f: "inline" }, true);
    const parts: Uint8Array[] = [];
    for await (const { bytes, problem } of writeBackup({ ...source, places: source.storage.places, clock })) {
      expect(problem).toBe("");
      if (parts.push(bytes) === 2) await source.delete("a").then(() => source.pass(0));
    }
    const options = await newPlace();
    expect(await restoreBackup(options, Readable.from(parts))).toMatchObject({ problems: [] });
    const target = await open("postgres", options);
    expect([await target.read("a", "turn:1"), await target.read("a")]).toEqual([{ f: "uploaded" }, { f: "inline" }]);
    await source.pass(0);
    expect(await source.copies("uploaded")).toEqual([0]);
  });
});

test("a backup holds more small packs than one batch does, and packs of every size", async () => {
  const source = await open();
  const { batchBytes, rowClassBytes } = limits.backup;
  const small = Array.from({ length: batchBytes / (rowClassBytes[1] as number) + 3 }, () => 3000);
  const blobs = [1, 100, ...small, 100_000].map((size) => blob(randomBytes(size)));
  await source.apply("a", 1, []);
  for (const one of blobs) await source.put("a", [one]);
  const parts: Uint8Array[] = [];
  for await (const { bytes } of writeBackup({ ...source, places: source.storage.places, clock })) parts.push(bytes);
  const options = await newPlace();
  expect(await restoreBackup(options, Readable.from(parts))).toMatchObject({ problems: [] });
  const { storage } = await open("postgres", options);
  const hashes = blobs.map(({ hash }) => hash);
  expect((await storage.content.chunks(scopeOf("a"), hashes)).map((chunk) => sha256(chunk))).toEqual(hashes);
});

test("a read looks in the pack that has its chunk, and not in every pack of a long session", async () => {
  const cluster = await open();
  const blobs = Array.from({ length: 40 }, (_, index) => blob(`<${index}>`));
  for (const one of blobs) await cluster.put("a", [one]);
  const read = (some: Blob[]) =>
    cluster.storage.content.chunks(
      scopeOf("a"),
      some.map(({ hash }) => hash),
    );
  await read(blobs);
  const searched = vi.spyOn(Search.prototype, "in");
  onTestFinished(() => searched.mockRestore());
  for (const one of blobs) expect(Buffer.concat(await read([one]))).toEqual(one.bytes);
  expect(searched).toHaveBeenCalledTimes(blobs.length);
});

test("each turn's last checkpoint and attachments last, the others a day, and an unnamed upload an hour", async () => {
  const cluster = await open();
  await cluster.checkpoint("a", 1, { f: "<early>" }, true);
  await cluster.checkpoint("a", 1, { f: "<first>" }, true);
  await cluster.checkpoint("a", 2, { f: "<second>", again: "<first>" }, true);
  await cluster.put("a", [blob("<stray>"), blob("<attached>")]);
  await cluster.storage.content.require(scopeOf("a"), [blob("<attached>").hash], { attach: true });
  const copies = () => cluster.copies("<stray>", "<early>", "<first>", "<second>", "<attached>");
  await cluster.pass(graceMs / 2);
  expect(await copies()).toEqual([1, 1, 2, 1, 1]);
  await cluster.pass(2 * graceMs);
  expect(await copies()).toEqual([0, 1, 1, 1, 1]);
  expect(await cluster.store.sql`select from baton.pack_files`).toHaveLength(0);
  await cluster.pass(historyMs);
  expect(await copies()).toEqual([0, 0, 1, 1, 1]);
  expect(await cluster.read("a", "turn:1")).toEqual({ f: "<first>" });
  expect(await cluster.read("a", "turn:0")).toEqual({});
  await cluster.pass(historyMs);
  expect(await cluster.store.sql`select from baton.collections`).toHaveLength(0);
  expect(cluster.errors).toEqual([]);
});

test("a fork has its source's history up to its turn and nothing later, and outlives the source", async () => {
  const cluster = await open();
  for (const turn of [1, 2]) await cluster.checkpoint("a", turn, { f: `<turn ${turn}>` });
  const before = await cluster.storage.status();
  await cluster.apply("b", 1.5, [{ kind: "fork", from: "a", throughTurn: 1 }]);
  await cluster.apply("a", 2.5, [{ kind: "rewind", to: parseTreeName("turn:1") }]);
  expect(await cluster.storage.status()).toEqual(before);
  expect([await cluster.read("a"), await cluster.read("a", "turn:2")]).toEqual([{ f: "<turn 1>" }, { f: "<turn 2>" }]);
  await cluster.delete("a");
  await cluster.pass(0);
  expect(await cluster.read("b")).toEqual({ f: "<turn 1>" });
  expect(await cluster.copies("<turn 2>")).toEqual([0]);
});

test("of the checkpoints in one statement, only those are stored whose appends are", async () => {
  const cluster = await open();
  const { sql } = cluster.store;
  const faults = { sound: {}, fenced: { epoch: 1 }, "of another turn": { turn: 2 }, expired: { expiresAtMs: 1 } };
  const ids = Object.keys(faults);
  for (const id of ids) await cluster.checkpoint(id, 1, { f: "old" });
  await sql`update baton.sessions set state = 'running', holder = 'a', holds_slot = true, checkpoint_turn = 1`;
  const chunks = Object.entries(faults).map(async ([sessionId, fault]) => {
    const { epoch, turn, expiresAtMs } = { epoch: 0, turn: 1, expiresAtMs: Date.now() + 60_000, ...fault };
    const content = blob(`new in ${sessionId}`);
    const page = blob(JSON.stringify({ entries: [["f", "file", 0, content.bytes.length, "", content.hash]] }));
    const trees = [{ name: "current", base: "", root: page.hash }];
    const pack = await cluster.storage.trees.check({
      sessionId,
      trees,
      pack: buildPack([content, page]),
      opensTurn: false,
    });
    const record = {
      type: "notice",
      code: "",
      message: "",
      sessionId,
      seq: 1,
      atMs: 0,
      node: "",
      epoch,
      turn,
    } as Event;
    const checkpoint = { trees, pack, expiresAtMs };
    return { ...chunkOf(sessionId, [record]), holder: "a", epoch, progress: false, checkpoint };
  });
  expect(await appendChunks(sql, await Promise.all(chunks))).toEqual([true, false, false, false]);
  const files = await Promise.all(ids.map((id) => cluster.read(id)));
  expect(files.map(({ f }) => f)).toEqual(["new in sound", "old", "old", "old"]);
  expect(await cluster.copies(...ids.map((id) => `new in ${id}`))).toEqual([1, 0, 0, 0]);
});

test("a checkpoint is refused if it names content or a page that its session lacks, or a path outside", async () => {
  const cluster = await open();
  await cluster.checkpoint("other", 1, { f: "theirs" });
  const check = (root: string, ...blobs: Blob[]) =>
    cluster.storage.trees.check({
      sessionId: "a",
      trees: [{ name: "current", base: "", root }],
      pack: buildPack(blobs),
      opensTurn: false,
    });
  const page = (path: string, ...chunks: string[]) =>
    blob(JSON.stringify({ entries: [[path, "file", 0, 0, "", ...chunks]] }));
  const [naming, escaping, unwritable] = [page("f", blob("theirs").hash), page("../f"), page("\ud800")];
  await expect(check(naming.hash, naming)).rejects.toThrow("has no blob");
  await expect(check(escaping.hash, escaping)).rejects.toThrow("not a path inside");
  await expect(check(unwritable.hash, unwritable)).rejects.toThrow("not a path inside");
  await expect(check((await cluster.storage.trees.root("other", "current")) as string)).rejects.toThrow("lacks");
  await expect(check(blob("x").hash, { ...blob("x"), bytes: Buffer.from("y") })).rejects.toThrow("doesn't match");
});

test("writers, readers and two tidying coordinators at once lose nothing", async () => {
  const first = await open();
  const second = await open("directory", first.options);
  const filesOf = (round: number) => Object.fromEntries([0, 1, 2].map((at) => [`f${at}`, `<${(round + at) % 7}>`]));
  let isWriting = true;
  const tidy = async (cluster: typeof first) => {
    while (isWriting) {
      await cluster.store
        .sql`update baton.packs set sweep_at_ms = 0 where id = (select id from baton.packs order by random() limit 1)`;
      await cluster.storage.tidy();
    }
  };
  const write = async (cluster: typeof first, name: string) => {
    for (let round = 0; round < 12; round++) {
      await cluster.checkpoint(name + round, 1, filesOf(round), round % 3 === 0);
      if (round > 0) await cluster.delete(name + (round - 1));
      expect(await cluster.read(name + round)).toEqual(filesOf(round));
    }
  };
  const tidying = Promise.all([tidy(first), tidy(second)]);
  await Promise.all([write(first, "a"), write(second, "b")]).finally(() => {
    isWriting = false;
  });
  await tidying;
  await first.pass(3 * graceMs);
  expect(await second.read("a11")).toEqual(filesOf(11));
  expect(await first.copies("<4>", "<5>", "<6>", "<0>")).toEqual([1, 1, 1, 0]);
});

test.each([
  ["missing", (path: string) => rmSync(path)],
  [
    "damaged",
    (path: string) => writeFileSync(path, readFileSync(path, "latin1").replace("<kept>", "<lost>"), "latin1"),
  ],
])("a %s pack is named, by a backup and its restore too, and sending the files again heals it", async (word, spoil) => {
  const cluster = await open();
  await cluster.checkpoint("a", 1, { f: "<kept>" });
  const [path = ""] = cluster.packFiles();
  spoil(path);
  const problem = `The pack ${path} is ${word}`;
  await expect(cluster.read("a")).rejects.toThrow(problem);
  expect((await cluster.storage.status()).problems).toEqual([problem]);

  const parts = [];
  for await (const part of writeBackup({ ...cluster, places: cluster.storage.places, clock })) parts.push(part);
  expect(parts.at(-1)?.problem).toBe(problem);
  const options = await newPlace();
  const restored = await restoreBackup(options, Readable.from(parts.map(({ bytes }) => bytes)));
  expect(restored.problems).toEqual([expect.stringContaining(`is ${word}`)]);
  await expect((await open("postgres", options)).read("a")).rejects.toThrow(`is ${word}`);

  await cluster.checkpoint("b", 1, { f: "<kept>" });
  expect(await cluster.read("a")).toEqual({ f: "<kept>" });
  await cluster.pass(3 * graceMs);
  expect(await cluster.storage.status()).toMatchObject({ packs: 1, problems: [] });
});

test("a file that was written by a coordinator that then died is removed, and packs follow a change of place", async () => {
  const cluster = await open();
  await cluster.checkpoint("a", 1, { f: "<kept>" });
  const { current } = cluster.storage.places;
  const { write } = current;
  vi.spyOn(current, "write").mockImplementationOnce((file, bytes) =>
    write(file, bytes).then(() => Promise.reject("died")),
  );
  await expect(cluster.put("a", [blob("<orphan>")])).rejects.toBe("died");
  expect(await cluster.copies("<orphan>")).toEqual([1]);

  const moved = await open("postgres", cluster.options);
  await moved.storage.start();
  await moved.pass(graceMs);
  expect(moved.packFiles()).toEqual([]);
  expect(await moved.read("a")).toEqual({ f: "<kept>" });
});

test("the files of 0.1.0 are converted whole and cut anew, wherever the conversion is cut short", async () => {
  const cluster = await open();
  const { sql } = cluster.store;
  const large = randomBytes(2.5 * limits.blobBytes);
  const blobs = [0, 1, 2].map((at) => blob(large.subarray(at * limits.blobBytes, (at + 1) * limits.blobBytes)));
  const [old, attached] = [blob("old"), blob("<attached>")];
  for (const id of ["a", "b"]) {
    await cluster.apply(id, 3, []);
    for (const { hash, bytes } of [...blobs, old, attached]) {
      await sql`insert into baton.blobs values (${id}, ${hash}, ${bytes}, ${hash === attached.hash})`;
    }
    const chunks = blobs.map(({ hash }) => hash);
    await sql`insert into baton.files values (${id}, 'current', 'f', 'file', 420, ${large.length}, ${chunks}, '')`;
    await sql`insert into baton.files values (${id}, 'start', 'f', 'file', 420, 3, ${[old.hash]}, '')`;
  }

  // Each start gets one write further than the last.
  let starts = 0;
  for (let isDone = false; !isDone; starts++) {
    const { storage } = await open("directory", cluster.options);
    const { current } = storage.places;
    const { write } = current;
    vi.spyOn(current, "write").mockImplementationOnce(write).mockRejectedValue(new Error("killed"));
    isDone = await storage.start().then(
      () => true,
      () => false,
    );
  }
  expect(starts).toBeGreaterThan(2);

  await cluster.pass(2 * historyMs);
  for (const id of ["a", "b"]) {
    expect((await cluster.read(id)).f === large.toString("latin1")).toBe(true);
    expect(await cluster.read(id, "turn:0")).toEqual({ f: "old" });
    await expect(cluster.read(id, "turn:2")).rejects.toThrow("not kept");
  }
  const { trees } = cluster.storage;
  const tree = await trees.reader(scopeOf("a")).tree((await trees.root("a", "current")) as string);
  expect(tree.get("f")?.chunks).toEqual(cutWhole(large).map(({ hash }) => hash));
  expect(await cluster.copies("<attached>")).toEqual([1]);
  expect((await cluster.storage.status()).bytes).toBeLessThan(1.01 * large.length);
  expect(await sql`select from baton.blobs`).toHaveLength(0);
});
