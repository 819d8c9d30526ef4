import { version } from "@baton/protocol";
import { expect, test } from "vitest";
import { type Facts, findingsOn } from "./findings.ts";

const cluster = { version, url: "https://hub", model: "anthropic/m", nowMs: 0, skewMs: 0 };
const well: Facts = {
  home: "/h",
  git: "2.39.5",
  freeBytes: 5e9,
  hasSandbox: true,
  agents: [],
  model: undefined,
  cluster,
};

test.each<[Partial<Facts>, ...string[]]>([
  [{}],
  [{ git: undefined }, "warning Git: Not installed"],
  [{ git: "2.9.1" }, "warning Git: 2.9.1. Upgrade"],
  [{ hasSandbox: false }, "warning Sandbox: None"],
  [{ agents: [{ name: "codex", login: "no" }] }, "warning Agents: codex. Run `baton agent login codex`"],
  [{ freeBytes: 1e6 }, "problem Disk: 1 MB free in /h."],
  [{ cluster: { ...cluster, skewMs: -61_000 } }, "warning Clock: 61 s behind"],
  [{ cluster: { ...cluster, version: "10.0.0" } }, `This is ${version}: upgrade it.`],
  [{ cluster: { ...cluster, version: "0.1.9" } }, "upgrade the cluster."],
  [{ cluster: { ...cluster, model: "" } }, "problem Model: None is set"],
  [{ cluster: new Error("Can't reach it."), model: "a/b" }, "problem Cluster: Can't reach it."],
])("with %j", (change, ...expected) => {
  const faults = findingsOn({ ...well, ...change }).filter(({ verdict }) => verdict !== "ok");
  expect(faults.map(({ verdict, subject, detail }) => `${verdict} ${subject}: ${detail}`)).toEqual(
    expected.map((part) => expect.stringContaining(part)),
  );
});
