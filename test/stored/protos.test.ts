import { spawnSync } from "node:child_process";
import { cpSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { projectRoot } from "../support/baton.ts";

const versions = readdirSync(import.meta.dirname).filter((name) => /^\d/.test(name));

/** Nodes of 0.1.0 are turned away, so its link binds nobody. */
const exempt: Record<string, string[]> = { "0.1.0": ["baton/v1/link.proto"] };

/** What `buf breaking` finds in the protos below `root`, a line each. */
function breakingChanges(root: string, version: string) {
  const ignore = (exempt[version] ?? []).map((path) => `proto/${path}`);
  const config = { version: "v2", modules: [{ path: "proto" }], breaking: { use: ["FILE"], ignore } };
  const against = ["--against", join(import.meta.dirname, version), "--against-config", JSON.stringify(config)];
  const buf = join(projectRoot, "node_modules/.bin/buf");
  const { status, stdout, stderr } = spawnSync(buf, ["breaking", "--config", JSON.stringify(config), ...against], {
    cwd: root,
    encoding: "utf8",
  });
  return status === 0 ? "" : `${stdout}${stderr}` || "buf failed";
}

test.each(versions)("a program built on the protos of %s still works", (version) => {
  expect(breakingChanges(projectRoot, version)).toBe("");
});

test("the check notices a field that is renamed", () => {
  const root = mkdtempSync(join(tmpdir(), "baton-test-"));
  onTestFinished(() => rmSync(root, { recursive: true }));
  cpSync(join(projectRoot, "proto"), join(root, "proto"), { recursive: true });
  const file = join(root, "proto/baton/v1/nodes.proto");
  writeFileSync(file, readFileSync(file, "utf8").replace("uint32 running =", "uint32 busy ="));
  expect(breakingChanges(root, "0.1.0")).toContain('changed name from "running" to "busy"');
});
