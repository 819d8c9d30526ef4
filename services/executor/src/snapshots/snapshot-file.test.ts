import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { type Event, parseArchive, Session } from "@baton/protocol";
import { afterEach, beforeEach, expect, test } from "vitest";
import { SnapshotFile } from "./snapshot-file.ts";

let dir: string;
let path: string;
beforeEach(() => {
  dir = mkdtempSync(join(tmpdir(), "baton-snapshot-"));
  path = join(dir, "s.json");
});
afterEach(() => rmSync(dir, { recursive: true }));

const session =
  (title = "") =>
  () =>
    Session.create({ id: "s", title });
const notice = (seq: number, message: string) => ({ type: "notice", sessionId: "s", seq, code: "", message }) as Event;
const read = () => parseArchive(readFileSync(path, "utf8"), "It");

test("each save is the whole session, however the file grows, and a large one is never written twice", async () => {
  const file = new SnapshotFile(path, `${path}.tmp`);
  const messages: string[] = [];
  const inodes = new Set<number>();
  for (const [step, size] of [0, 10, 400_000, 400_000, 5, 5, 700_000, 5, 5, 5, 5].entries()) {
    if (size > 0 && file.add([notice(messages.push("é".repeat(size)), "é".repeat(size))])) await file.flush();
    // The session's part shrinks, so a save must also cut the file.
    await file.publish(session("t".repeat(1000 - 90 * step)));
    expect(read().records.map((record) => "message" in record && record.message)).toEqual(messages);
    if (step > 4) inodes.add(statSync(path).ino);
  }
  expect(inodes.size).toBe(2);
  // A mark in the spare's old part shows through, since only its end is written.
  writeFileSync(`${path}.tmp`, readFileSync(`${path}.tmp`, "utf8").replace("éé", "mark"));
  await file.publish(session());
  expect(readFileSync(path, "utf8").includes("mark")).toBe(true);
  await file.discardSpare();
  expect(readdirSync(dir)).toEqual(["s.json"]);
});

test("a snapshot that someone has changed is not built on", async () => {
  const file = new SnapshotFile(path, `${path}.tmp`);
  file.add([notice(1, "one")]);
  await file.publish(session());
  writeFileSync(path, "{}");
  expect(file.isUsable).toBe(false);
  await expect(file.publish(session())).rejects.toThrow("written afresh");
  expect(readdirSync(dir)).toEqual(["s.json"]);
});

test("the file is whole wherever its writer is halted, and when it is killed", async () => {
  const script = `
    import { SnapshotFile } from ${JSON.stringify(new URL("snapshot-file.ts", import.meta.url).href)};
    const file = new SnapshotFile(${JSON.stringify(path)}, ${JSON.stringify(`${path}.tmp`)});
    for (let seq = 1; ; seq++) {
      file.add([{ type: "notice", sessionId: "s", seq, message: "x".repeat(seq === 1 ? 1 << 20 : 5000) }]);
      await file.publish(() => ({ id: "s" }));
      if (seq === 1) console.log("saved");
    }`;
  const writer = spawn(process.execPath, ["--import", "tsx", "--input-type=module", "-e", script]);
  try {
    await once(writer.stdout, "data");
    for (let halts = 0; halts < 30 || read().records.length < 10; halts++) {
      writer.kill("SIGCONT");
      await sleep(halts % 5);
      writer.kill("SIGSTOP");
      await sleep(5);
      expect(read().records.length).toBeGreaterThan(0);
    }
  } finally {
    writer.kill("SIGKILL");
  }
  await once(writer, "exit");
  expect(read().records.length).toBeGreaterThanOrEqual(10);
});
