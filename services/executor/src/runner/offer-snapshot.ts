import { encode, messageOf, SnapshotAnswer, SnapshotWanted, toWireEvent } from "@baton/protocol";
import { callByHttp } from "../link/link.ts";
import { markedArrival } from "../workspace/workspace.ts";
import type { RunnerContext } from "./context.ts";
import type { Runners } from "./runners.ts";

/** Answers a coordinator that lacks a session, by sending it this node's snapshot if there is one. */
export async function offerSnapshot(
  { link, snapshots, home }: RunnerContext & { home: string },
  runners: Runners,
  request: Uint8Array,
): Promise<Uint8Array> {
  const { sessionId, ticket } = SnapshotWanted.decode(request);
  let answer = { restored: false, problem: "" };
  try {
    const archive = /^\w+$/.test(sessionId) ? await snapshots?.read(sessionId) : undefined;
    if (archive) {
      const epoch = await runners.forget(sessionId);
      const arrivalEpoch = markedArrival(home, sessionId);
      const records = { events: archive.records.map(toWireEvent) };
      await callByHttp(link.http, "restoreSnapshot", {
        ticket,
        session: archive.session,
        records,
        epoch,
        arrivalEpoch,
      });
      answer = { restored: true, problem: "" };
    }
  } catch (error) {
    answer = { restored: false, problem: messageOf(error) };
  }
  return encode(SnapshotAnswer, answer);
}
