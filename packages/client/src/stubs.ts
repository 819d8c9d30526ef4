import { endpoints, type Loose, type Method, type ResponseOf, type services } from "@baton/protocol";
import type { CallOptions, Transport } from "./transport.ts";

type Stub<M> = M extends Method
  ? (
      request?: Loose<M["requestType"]>,
      options?: CallOptions,
    ) => M["responseStream"] extends true ? AsyncIterable<ResponseOf<M>> : Promise<ResponseOf<M>>
  : never;

type Methods<S extends keyof typeof services> = (typeof services)[S]["methods"];

/** Every call of the API, made once, exactly as the proto defines it. */
export type Stubs = { [S in keyof typeof services]: { [K in keyof Methods<S>]: Stub<Methods<S>[K]> } };

export function createStubs(transport: Transport): Stubs {
  const stubs: Record<string, Record<string, unknown>> = {};
  for (const endpoint of endpoints) {
    const call = (request?: unknown, options: CallOptions = {}): unknown =>
      transport[endpoint.responseStream ? "stream" : "unary"](endpoint, endpoint.requestType.create(request), options);
    stubs[endpoint.service] = { ...stubs[endpoint.service], [endpoint.key]: call };
  }
  return stubs as Stubs;
}
