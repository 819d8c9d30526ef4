import type { NatsCredential, Welcome } from "@baton/protocol";
import type { NatsConnection } from "@nats-io/transport-node";
import type { CoordinatorHttp } from "./http.ts";
import { callByHttp } from "./link.ts";

/** Gives the node's NATS credential. NATS drops a connection when that expires, and `renewFor` then fetches the next. */
export function keepCredential(
  { natsJwt, natsJwtLifeMs }: Welcome,
  http: CoordinatorHttp,
): { jwt(): string; renewFor(nats: NatsConnection): Promise<void> } {
  let credential: NatsCredential = { jwt: natsJwt, lifeMs: natsJwtLifeMs };
  // By the wall clock, which goes on while a laptop sleeps.
  let receivedAtMs = Date.now();
  return {
    jwt: (): string => credential.jwt,
    async renewFor(nats): Promise<void> {
      for await (const { type } of nats.status()) {
        const reconnects = type === "disconnect" || type === "reconnecting";
        if (!reconnects || Math.abs(Date.now() - receivedAtMs) < credential.lifeMs / 2) continue;
        try {
          credential = await callByHttp(http, "renewCredential", {}, 3000);
          receivedAtMs = Date.now();
        } catch {
          // The next attempt to reconnect asks again.
        }
      }
    },
  };
}
