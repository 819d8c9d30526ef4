import { execFile } from "node:child_process";
import { existsSync, statfsSync } from "node:fs";
import { dirname } from "node:path";
import { promisify } from "node:util";
import { batonHome, loadConfig } from "@baton/config";
import { askCluster, inspectMachine, readEnrolment } from "@baton/executor";
import { type JsonFlag, print, printJson } from "../client/output/output.ts";
import { joinFlagsFile } from "../stack/node-flags.ts";
import { type Facts, findingsOn } from "./findings.ts";

const marks = { ok: "✓", warning: "!", problem: "✗" };

function gitVersion(): Promise<string | undefined> {
  return promisify(execFile)("git", ["--version"]).then(
    ({ stdout }) => /[\d.]+/.exec(stdout)?.[0],
    () => undefined,
  );
}

function freeBytesAt(path: string): number {
  if (!existsSync(path)) return freeBytesAt(dirname(path));
  const { bavail, bsize } = statfsSync(path);
  return bavail * bsize;
}

/** With the node's own credential, since a server's home has no other. */
async function clusterOf(home: string): Promise<Facts["cluster"]> {
  const identity = readEnrolment(home);
  if (!identity) return undefined;
  const url = joinFlagsFile(home).read()?.url ?? identity.url;
  const facts = await askCluster(url, identity);
  return { ...facts, url, skewMs: Date.now() - facts.nowMs };
}

export async function doctor({ json }: JsonFlag): Promise<void> {
  const home = batonHome();
  const config = loadConfig(home);
  const [machine, git, cluster] = await Promise.all([
    inspectMachine(home, config),
    gitVersion(),
    clusterOf(home).catch((error: Error) => error),
  ]);
  const findings = findingsOn({ ...machine, home, git, cluster, model: config.model, freeBytes: freeBytesAt(home) });
  process.exitCode = findings.some(({ verdict }) => verdict === "problem") ? 1 : 0;
  if (json) return printJson(findings);
  for (const { subject, verdict, detail } of findings) print(`${marks[verdict]} ${subject.padEnd(9)} ${detail}`);
}
