import { connect } from "@baton/client";
import { type BatonError, eventToJson, type Session } from "@baton/protocol";
import { type JsonFlag, printJsonLine } from "../output/output.ts";
import { exitStatusOf } from "./exit.ts";
import { Printer } from "./printer.ts";

export function noteConnection(printer: Printer): (error?: BatonError) => void {
  return (error) => printer.note(error ? "Lost the coordinator. Reconnecting…" : "Reconnected.", "yellow");
}

export async function watch(id: string, flags: JsonFlag & { after?: number; untilIdle?: boolean }): Promise<void> {
  const { stdout, stderr } = process;
  const notes = flags.json ? stderr : stdout;
  const printer = new Printer({ replies: stdout, notes, live: true, onlooker: true });
  let lastDone: Session["lastDone"];
  for await (const event of connect().watch(id, { ...flags, onConnection: noteConnection(printer) })) {
    if (event.type === "session_updated") lastDone = event.session?.lastDone;
    if (flags.json) printJsonLine(eventToJson(event));
    else printer.show(event);
  }
  printer.end();
  if (lastDone) process.exitCode = exitStatusOf(lastDone);
}
