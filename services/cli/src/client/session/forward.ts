import { setTimeout } from "node:timers/promises";
import { type BatonError, connect, forward } from "@baton/client";
import { hasCode } from "@baton/protocol";
import { note, print } from "../output/output.ts";

/** A browser retries a page every second, and each attempt would print the same line. */
const repeatMs = 10_000;
/** A watch would count as someone reading the session, and its notifications would not be sent. */
const pollMs = 1000;

/** Runs until it is interrupted, or the session or the right to it is gone. */
export async function forwardPort(given: string, ports: { port: number; localPort: number }): Promise<void> {
  const client = connect();
  const session = await client.api.sessions.get({ sessionId: given });
  let refusal: BatonError | undefined;
  let last = { message: "", atMs: 0 };
  const onError = (error: BatonError): void => {
    const { message } = error;
    if (hasCode(error, "forbidden", "unauthenticated")) refusal = error;
    else if (message !== last.message || Date.now() - last.atMs > repeatMs) {
      last = { message, atMs: Date.now() };
      note(message);
    }
  };
  const { localPort, close } = await forward(client, session.id, { ...ports, onError });
  let { node } = session;
  print(`Forwarding 127.0.0.1:${localPort} to port ${ports.port} on ${node || "the session's node"}. Ctrl-C ends it.`);
  try {
    for (;;) {
      await setTimeout(pollMs);
      const now = await client.api.sessions
        .get({ sessionId: session.id })
        .catch((error) => (hasCode(error, "unavailable") ? { node } : Promise.reject(error)));
      if (now.node !== node) note(`The session is now on ${now.node}, and new connections go there.`);
      node = now.node;
      if (refusal) throw refusal;
    }
  } finally {
    close();
  }
}
