import { BatonError, encode, fromWireEvents, LinkReply, LiveBatch, limits, subjects } from "@baton/protocol";
import type { Msg } from "@nats-io/transport-node";
import type { Logger } from "pino";
import type { Authenticator } from "../auth/authenticator.ts";
import type { Feeds } from "../feeds/feeds.ts";
import { toFault } from "../http/faults.ts";
import { callLink, type LinkHandlers } from "./link.ts";
import type { Wire } from "./wire.ts";

interface Parts {
  wire: Wire;
  feeds: Feeds;
  authenticator: Authenticator;
  log: Logger;
  id: string;
}

/** NATS lets a node publish only under its own id, so the subject says who is calling. */
export function serveNats(parts: Parts, handlers: LinkHandlers): void {
  const { wire, feeds, log } = parts;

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
  wire.subscribe(subjects.call("*", parts.id, "*"), answer);
  wire.subscribe(subjects.revocations, () => parts.authenticator.forget());
  wire.subscribe(subjects.live("*"), ({ subject, data }) => {
    const [, , nodeId = ""] = subject.split(".");
    for (const { afterSeq, event: wireEvent } of LiveBatch.decode(data).items) {
      if (!wireEvent || !feeds.isWatched(wireEvent.sessionId)) continue;
      for (const event of fromWireEvents([{ ...wireEvent, seq: 0 }])) feeds.live({ nodeId, afterSeq, event });
    }
  });
}
