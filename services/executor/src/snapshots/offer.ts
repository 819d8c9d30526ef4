import { encode, messageOf, SnapshotAnswer, SnapshotWanted, toWireEvent } from "@baton/protocol";
import { callByHttp, type Link } from "../link/link.ts";
import type { Snapshots } from "./snapshots.ts";

/** Answers a coordinator that lacks a session, by sending it this node's snapshot if there is one. */
export async function offerSnapshot(
  link: Link,
  snapshots: Snapshots | undefined,
  request: Uint8Array,
): Promise<Uint8Array> {
  const { sessionId, ticket } = SnapshotWanted.decode(request);
  let answer = { restored: false, problem: "" };
  try {
    const archive = /^\w+$/.test(sessionId) ? await snapshots?.read(sessionId) : undefined;
    if (archive) {
      const records = { events: archive.records.map(toWireEvent) };
      await callByHttp(link.http, "restoreSnapshot", { ticket, session: archive.session, records });
      answer = { restored: true, problem: "" };
    }
  } catch (error) {
    answer = { restored: false, problem: messageOf(error) };
  }
  return encode(SnapshotAnswer, answer);
}
