// What is kept of a session's files, where, and who can get at it.
import { existsSync, mkdirSync, readdirSync, readFileSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { connect } from "@baton/client";
import { sha256 } from "@baton/packs";
import { Append, blobStoreOver, limits } from "@baton/protocol";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { type Cluster, startCluster } from "../../support/cluster.ts";
import { eventually } from "../../support/eventually.ts";
import { codeOf, linkAs } from "../../support/link.ts";
import { steps } from "../../support/model/model.ts";
import { bash, begin, ofType, runTurn, untilExists } from "../../support/sessions.ts";

let cluster: Cluster;
beforeAll(async () => {
  cluster = await startCluster({
    script: steps(({ prompt }) => ({ calls: [bash(prompt)] }), "Done."),
    nodes: { a: [], b: [] },
  });
});
afterAll(() => cluster.stop());

async function contentsOf(id: string, name: string, client = cluster.client) {
  const contents: Record<string, string> = {};
  for (const { path, kind, chunks } of (await client.tree(id, name)).values()) {
    if (kind === "file") contents[path] = Buffer.concat(await client.blobs(id).get(chunks)).toString();
  }
  return contents;
}

function holds(directory: string, text: string) {
  const items = existsSync(directory) ? readdirSync(directory, { recursive: true, withFileTypes: true }) : [];
  return items.some((item) => {
    try {
      return item.isFile() && readFileSync(join(item.parentPath, item.name)).includes(text);
    } catch {
      // It is being removed.
      return true;
    }
  });
}

test.each(["fixed", "portable"] as const)(
  "each turn of a %s directory is kept, apart from its user's edits",
  async (kind) => {
    const dir = cluster.directory();
    writeFileSync(join(dir, "f"), "0");
    const { id } = await cluster.client.create({ workspace: { kind, node: "a", dir } });
    const turn = (command: string) => runTurn(cluster.client, command, { resumeSessionId: id });
    await turn("printf 1 > f");
    expect(await contentsOf(id, "turn:1")).toEqual({ f: "1" });
    writeFileSync(join(dir, "mine"), "edit");
    await turn("printf 2 > f");
    const trees = await Promise.all(["turn:0", "turn:1", "before:2", "turn:2"].map((name) => contentsOf(id, name)));
    expect(trees).toEqual([{ f: "0" }, { f: "1" }, { f: "1", mine: "edit" }, { f: "2", mine: "edit" }]);
    expect((await cluster.client.tree(id, "current")).size).toBe(kind === "fixed" ? 0 : 2);
  },
);

test("a fixed directory's history is for operators and its own session, and goes with the session", async () => {
  const workspace = { kind: "fixed", node: "a", dir: cluster.directory() } as const;
  const idAfter = async (command: string) =>
    (await runTurn(cluster.client, command, { workspace }))[0]?.sessionId as string;
  const first = await idAfter("printf only-the-first > f");
  await contentsOf(first, "turn:1");
  writeFileSync(join(workspace.dir, "f"), "both");
  const second = await idAfter("true");
  const secret = [sha256(Buffer.from("only-the-first"))];
  const viewer = connect({ token: (await cluster.client.api.access.createToken({ name: "v", role: "viewer" })).token });
  onTestFinished(() => viewer.close());
  const reads = [
    viewer.tree(first, "turn:1"),
    viewer.blobs(first).get(secret),
    cluster.client.blobs(second).get(secret),
  ];
  expect(await Promise.all(reads.map(codeOf))).toEqual(["forbidden", "not_found", "not_found"]);

  const history = join(cluster.homeOf("a"), "history");
  expect(holds(history, "only-the-first")).toBe(true);
  await cluster.client.api.sessions.delete({ sessionId: first });
  await eventually(() => !holds(history, "only-the-first"));
  expect(await contentsOf(second, "turn:1")).toEqual({ f: "both" });
});

test("a fixed directory past the limit has no history, and says so once", async () => {
  const dir = cluster.directory();
  writeFileSync(join(dir, "huge"), "");
  truncateSync(join(dir, "huge"), limits.fixedHistory.maxBytes + 1);
  const events = await runTurn(cluster.client, "true", { workspace: { kind: "fixed", node: "a", dir } });
  const id = events[0]?.sessionId as string;
  events.push(...(await runTurn(cluster.client, "true", { resumeSessionId: id })));
  expect(ofType(events, "notice")).toMatchObject([{ code: "history", message: expect.stringContaining("1024 MiB") }]);
  await expect(cluster.client.tree(id, "turn:1")).rejects.toThrow("not kept");
});

test("a node that knows the hash of another session's file can't read it, claim it or learn that it is there", async () => {
  const secret = { hash: sha256(Buffer.from("secret")), bytes: Buffer.from("secret") };
  await cluster.client.blobs((await cluster.client.create()).id).put([secret]);
  const go = join(cluster.directory(), "go");
  const window = await begin(cluster.client, untilExists(go), { placement: { node: "a" } });
  await window.prints("started");
  const link = linkAs(cluster, "a");
  onTestFinished(link.close);
  const blobs = blobStoreOver(window.id, (path, body) => link.http.post(path, body));
  expect(await blobs.missing([secret.hash])).toEqual([secret.hash]);
  expect(await codeOf(blobs.getPack([secret.hash]))).toBe("not_found");
  await blobs.put([secret]);
  expect(await blobs.missing([secret.hash])).toEqual([]);
  writeFileSync(go, "");
  await window.seen("done");
});

test("the successor of a large workspace has its files before the holder dies, and forgets a deleted one", async () => {
  const dir = cluster.directory();
  mkdirSync(join(dir, "many"));
  for (let at = 0; at < limits.prefetch.fromFiles; at++) writeFileSync(join(dir, "many", `${at}`), `marked ${at}`);
  const never = join(dir, "never");
  cluster.model.script = steps(
    { calls: [bash("rm many/1; echo changed > many/2")] },
    { calls: [bash(untilExists(never))] },
    { calls: [bash("ls many | wc -l; cat many/2 many/3")] },
    ({ results }) => results.join(),
  );
  const run = cluster.baton(["run", "--send", dir, "--prefer-node", "a", "--permissions", "full", "go"]);
  const workspaces = join(cluster.homeOf("b"), "workspaces");
  const id = await eventually(() => existsSync(workspaces) && readdirSync(workspaces)[0]);
  await eventually(() => holds(join(workspaces, id, "many"), "changed"));
  await cluster.kill("a");
  expect((await run).stdout).toMatch(/999\s+changed\s+marked 3/);
  expect(existsSync(join(workspaces, `${id}.aside`))).toBe(false);

  await cluster.client.api.sessions.delete({ sessionId: id });
  await eventually(() => !holds(join(cluster.homeOf("b"), "cache"), "marked 3") && !existsSync(join(workspaces, id)));
});

test("an append that is too large, or made of too many records, is refused unread", async () => {
  const link = linkAs(cluster, "b");
  onTestFinished(link.close);
  const append = (records: Buffer) => codeOf(link.call("append", { appends: [Append.create({ records })] }));
  expect(await append(Buffer.alloc(2 * limits.maxRecordParts, Uint8Array.of(0x0a, 0)))).toBe("too_large");
  expect(await append(Buffer.alloc(limits.maxAppendBytes + limits.blobBytes))).toBe("too_large");
});
