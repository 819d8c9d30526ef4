import type { Method, RequestOf, ResponseOf, services } from "@baton/protocol";
import type { Client } from "../auth/authenticator.ts";
import type { Connection } from "../feeds/sightings.ts";

export interface Call {
  caller: Client;
  /** Aborted when a stream's client has gone, or may no longer read. */
  signal: AbortSignal;
  traceparent: string;
  /** Of a stream whose client answers pings. */
  connection?: Connection;
}

type Handler<M> = M extends Method
  ? (
      request: RequestOf<M>,
      call: Call,
    ) => M["responseStream"] extends true ? AsyncIterable<ResponseOf<M>> : Promise<ResponseOf<M>>
  : never;
export type Methods<S extends keyof typeof services> = (typeof services)[S]["methods"];
export type Handlers<S extends keyof typeof services> = { [K in keyof Methods<S>]: Handler<Methods<S>[K]> };
