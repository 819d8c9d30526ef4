// The guardian outlives its executor. When its input closes, it kills the executor's commands and reports the death.
import { request as requestHttp } from "node:http";
import { type RequestOptions, request as requestHttps } from "node:https";
import { createInterface } from "node:readline";
import { killTrees, type TreeId } from "@baton/tools/process-members";
import type { DeathReport, GuardianMessage } from "./messages.ts";

/** If no coordinator hears in this time, the lease expires as it does when a whole machine dies. */
const reportTimeoutMs = 2000;

async function send(url: string, proxy: string | undefined, options: RequestOptions, body?: Buffer): Promise<void> {
  const agent = proxy ? new (await import("https-proxy-agent")).default.HttpsProxyAgent(proxy) : false;
  const request = url.startsWith("https:") ? requestHttps : requestHttp;
  request(url, { ...options, agent }, (response) => response.resume())
    .on("error", () => {})
    .end(body);
}

/** A process's first request spends longer loading code than all the rest of a failover takes. */
function warmUp({ coordinators, probePath, ca }: DeathReport): void {
  for (const { url, proxy } of coordinators) void send(url + probePath, proxy, { ca });
}

function reportDeath({ coordinators, path, authorization, ca, bodyBase64 }: DeathReport): void {
  for (const { url, proxy } of coordinators)
    void send(url + path, proxy, { method: "POST", headers: { authorization }, ca }, Buffer.from(bodyBase64, "base64"));
}

// A service manager signals every process of a service at once.
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => {});

const trees = new Map<number, TreeId>();
let report: DeathReport | undefined;
for await (const line of createInterface({ input: process.stdin })) {
  // An executor that dies while it writes leaves half a line.
  if (!line.endsWith("}}")) continue;
  const message: GuardianMessage = JSON.parse(line);
  if ("watch" in message) trees.set(message.watch.mark, message.watch);
  else if ("forget" in message) trees.delete(message.forget.mark);
  else {
    report = message.report;
    warmUp(report);
  }
}

killTrees([...trees.values()]);
// Only now may another node take over.
if (report) reportDeath(report);
setTimeout(() => process.exit(), reportTimeoutMs).unref();
