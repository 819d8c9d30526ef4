import {
  BatonError,
  encode,
  fromWireEvents,
  LinkDefinition,
  LinkReply,
  LiveBatch,
  limits,
  type Method,
  subjects,
} from "@baton/protocol";
import type { Msg } from "@nats-io/transport-node";
import { decodeRequest, encodeResponse } from "../api/bodies.ts";
import { toFault } from "../api/faults.ts";
import type { Context } from "../context.ts";
import type { LinkHandlers } from "./link.ts";

/** Runs one link call, from bytes to bytes. */
export async function callLink(
  handlers: LinkHandlers,
  name: string,
  nodeId: string,
  body: Uint8Array,
): Promise<Uint8Array> {
  if (!Object.hasOwn(handlers, name))
    throw new BatonError("not_found", `The coordinator has no call ${name.slice(0, 40)}.`);
  const key = name as keyof LinkHandlers;
  const { requestType, responseType }: Method = LinkDefinition.methods[key];
  const maxParts = key === "append" || key === "restoreSnapshot" ? limits.maxTreeRequestParts : limits.maxRequestParts;
  return encodeResponse(responseType, await handlers[key](decodeRequest(requestType, body, maxParts) as never, nodeId));
}

/** NATS lets a node publish only under its own id, so the subject says who is calling. */
export function serveNats(context: Context, handlers: LinkHandlers): void {
  const { wire, feeds, log } = context;

  async function answer({ subject, data, reply = "" }: Msg): Promise<void> {
    const parts = subject.split(".");
    const [, , nodeId = ""] = parts;
    // A requester chooses its reply subject, and could aim the reply at another node.
    if (!reply.startsWith(`${subjects.replies(nodeId)}.`)) return;
    let envelope: LinkReply;
    try {
      const body = await callLink(handlers, parts.at(-1) ?? "", nodeId, data);
      if (body.length > limits.maxNatsPayloadBytes) throw new BatonError("reply_too_large", "Ask by HTTP.");
      envelope = { body, error: undefined };
    } catch (error) {
      const { code, message } = toFault(error, log);
      // A node takes the first answer to a heartbeat, and a quick failure would beat another coordinator's renewal.
      if (subject === subjects.heartbeat(nodeId)) return;
      envelope = { body: new Uint8Array(), error: { code, message } };
    }
    wire.publish(reply, encode(LinkReply, envelope));
  }

  wire.subscribe(subjects.heartbeat("*"), answer);
  wire.subscribe(subjects.call("*", context.id, "*"), answer);
  wire.subscribe(subjects.revocations, () => context.sentry.forget());
  wire.subscribe(subjects.live("*"), ({ subject, data }) => {
    const [, , nodeId = ""] = subject.split(".");
    for (const { afterSeq, event: wireEvent } of LiveBatch.decode(data).items) {
      if (!wireEvent || !feeds.isWatched(wireEvent.sessionId)) continue;
      for (const event of fromWireEvents([{ ...wireEvent, seq: 0 }])) feeds.live({ nodeId, afterSeq, event });
    }
  });
}
