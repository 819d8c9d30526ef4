import { hostname } from "node:os";
import { parseTraceparent, startTelemetry } from "@baton/telemetry";
import { exitAfterOutput } from "../../failure.ts";
import { note } from "../output/output.ts";

/** Runs a command in a span of its own, below `TRACEPARENT`. `work` gets the headers that put its turns in that trace. */
export async function traced(name: string, work: (headers: Record<string, string>) => Promise<void>): Promise<void> {
  const inherited = process.env.TRACEPARENT?.trim();
  const telemetry = await startTelemetry({ role: "cli", instance: hostname() }, note);
  const span = telemetry?.traces?.startCommand(name, inherited);
  const traceparent = span?.traceparent ?? (parseTraceparent(inherited) && inherited);
  let status = 1;
  try {
    await work(traceparent ? { traceparent } : {});
    status = Number(process.exitCode ?? 0);
  } finally {
    await telemetry?.stop(span?.end(status));
  }
  // An exporter that is still trying would keep the process alive.
  if (telemetry) exitAfterOutput();
}
