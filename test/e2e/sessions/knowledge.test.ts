import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import sharp from "sharp";
import { afterAll, beforeAll, expect, test } from "vitest";
import { git, pdfOf } from "../../../packages/tools/src/testing.ts";
import { type Cluster, startCluster } from "../../support/cluster.ts";
import { steps } from "../../support/model/model.ts";
import { bash, begin, read, write } from "../../support/sessions.ts";

let cluster: Cluster;
beforeAll(async () => {
  cluster = await startCluster({ nodes: { a: ["--kind", "local"], b: [] } });
});
afterAll(() => cluster.stop());

const sent = () => cluster.model.requests.at(-1)?.messages.map(({ text }) => text) ?? [];

test("what the agent has read, and was told, holds on the next node", async () => {
  writeFileSync(join(cluster.homeOf("a"), "AGENTS.md"), "Answer in haiku.");
  const files = "mkdir pkg; echo 'Use tabs.' > pkg/AGENTS.md; echo 1 | tee pkg/kept pkg/changed pkg/unread";
  const writes = ["kept", "changed", "unread"].map((name) => write(`pkg/${name}`, "new"));
  cluster.model.script = steps(
    { calls: [bash(files)] },
    { calls: [read("pkg/kept"), read("pkg/changed")] },
    { calls: [bash("echo 2 > pkg/changed")] },
    { calls: [bash("echo started; sleep 60")] },
    { calls: writes },
    "Done.",
  );
  const window = await begin(cluster.client, "go", { placement: { preferNode: "a" } });
  await window.prints("started");
  await cluster.kill("a");
  expect(await window.seen("done")).toMatchObject({ reason: "completed", node: "b" });
  const outputs = window.all("tool_result").map(({ output }) => output);
  expect(outputs.slice(-3)).toEqual(["Wrote", "stale", "Wrote"].map((part) => expect.stringContaining(part)));
  expect(sent().filter((text) => /haiku|Use tabs|any more/.test(text))).toEqual([
    expect.stringMatching(/^<context>\n# The user's own instructions.*haiku/s),
    expect.stringMatching(/^<context>\n# Instructions for the files in pkg\/.*Use tabs/s),
  ]);
  await cluster.restart("a");
});

test("a change of git status is added after the earlier messages, and the user's edit is kept", async () => {
  const dir = cluster.directory();
  git(dir, "init", "-b", "topic");
  writeFileSync(join(dir, "a"), "first");
  git(dir, "add", "a");
  cluster.model.script = ({ prompt, round }) =>
    round > 0 ? "Done." : { calls: [prompt === "read" ? read("a") : write("a", "the agent's")] };
  const window = await begin(cluster.client, "read", { workspace: { kind: "fixed", node: "b", dir } });
  await window.seen("done");
  const before = sent();
  expect(before.join()).toContain("topic\nA  a\n");
  writeFileSync(join(dir, "a"), "the user's");
  await window.send("write");
  await window.seen("done", 2);
  expect(sent().slice(0, before.length)).toEqual(before);
  expect(sent().slice(before.length).join()).toMatch(/topic\nAM a\n.*stale/s);
  expect(readFileSync(join(dir, "a"), "utf8")).toBe("the user's");
});

test("an attached PDF is read, and a large photo is scaled", async () => {
  const cwd = cluster.directory();
  writeFileSync(join(cwd, "a.pdf"), pdfOf(["Invoice 42"]));
  const photo = await sharp({ create: { width: 9000, height: 90, channels: 3, background: "red" } })
    .jpeg()
    .toBuffer();
  writeFileSync(join(cwd, "a.jpg"), Buffer.concat([photo, Buffer.alloc(12_000_000)]));
  cluster.model.script = steps({ calls: [bash("echo hi")] }, "Seen.");
  const flags = ["--scratch", "--permissions", "full", "--attach", "a.pdf", "--attach", "a.jpg"];
  const { stderr } = await cluster.baton(["run", ...flags, "look"], { cwd });
  expect(stderr).toContain("✓ bash echo hi · ");
  expect(sent().join()).toContain("[Page 1 of 1]\nInvoice 42");
  expect(sent().join()).not.toContain("not shown");
  expect(JSON.stringify(cluster.model.requests.at(-1)?.body)).toContain("image/jpeg");
});
