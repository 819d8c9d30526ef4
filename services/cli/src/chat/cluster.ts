import { spawn } from "node:child_process";
import { closeSync, existsSync, openSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { type Client, connect, readLogin } from "@baton/client";
import { BatonError, type ClusterStatus, hasCode, parseToken } from "@baton/protocol";
import { note } from "../client/output/output.ts";
import { askLine } from "../client/turn/ask.ts";
import { lastUpFile } from "../stack/node-flags.ts";
import { distPath, privateDirectory } from "../stack/paths.ts";

export interface ClusterConnection {
  client: Client;
  status: ClusterStatus;
}

const pollMs = 100;

async function reach(): Promise<ClusterConnection> {
  const client = connect();
  return { client, status: await client.api.cluster.status({}) };
}

/** The flags that would start this home's cluster. Undefined if its cluster, or its database, is somewhere else. */
function flagsToStart(home: string): string[] | undefined {
  if (process.env.BATON_TOKEN) return undefined;
  const login = readLogin(home);
  if (!login) return existsSync(join(home, "node.json")) ? undefined : [];
  const { protocol, hostname, port } = new URL(parseToken(login).url);
  if (protocol !== "http:" || hostname !== "127.0.0.1" || !port) return undefined;
  const last = lastUpFile(home).read();
  // On another database it would be a new, empty cluster, whose login would replace this one.
  if (last?.hasExternalDatabase !== Boolean(process.env.BATON_DATABASE_URL)) return undefined;
  return ["--port", port, ...last.nodeArguments];
}

async function startInBackground(home: string, flags: string[]): Promise<void> {
  const logFile = join(privateDirectory(home, "run"), "up.log");
  const log = openSync(logFile, "w", 0o600);
  const up = spawn(process.execPath, [distPath("main.js"), "up", "--no-login-link", ...flags], {
    detached: true,
    stdio: ["ignore", log, log],
  });
  closeSync(log);
  up.unref();
  note(`Starting it. To stop it later: kill ${up.pid}\nIts log: ${logFile}\nThe web UI: baton open`);
  // `up` says this last, once its node is online.
  while (!readFileSync(logFile, "utf8").includes("Press Ctrl-C")) {
    if ((up.exitCode ?? up.signalCode) !== null) {
      throw new BatonError("unavailable", `It did not start:\n${readFileSync(logFile, "utf8").slice(-2000).trim()}`);
    }
    await sleep(pollMs);
  }
}

/** Connects, after starting this home's own cluster if that is down and the user agrees. */
export async function reachCluster(home: string): Promise<ClusterConnection> {
  try {
    return await reach();
  } catch (error) {
    const isDown = hasCode(error, "unavailable") || (hasCode(error, "unauthenticated") && !readLogin(home));
    const flags = isDown ? flagsToStart(home) : undefined;
    if (!flags) throw error;
    const reply = await askLine("Baton is not running. Start it here, in the background? [Y/n] ");
    if (!/^(y(es)?)?$/i.test(reply ?? "no")) throw error;
    await startInBackground(home, flags);
    return reach();
  }
}
