import { PassThrough } from "node:stream";
import { BatonError, type Codec, encode } from "@baton/protocol";
import { Client } from "../../packages/client/src/client.ts";
import type { SimulatedCoordinator } from "./coordinator.ts";
import type { Network } from "./network.ts";
import type { Process } from "./process.ts";

const copy = (codec: Codec, message: unknown) => codec.decode(encode(codec, message));

/** As gRPC's pings would. */
const silenceMs = 20_000;

/** The SDK, calling a coordinator in this process. Messages are encoded, so that the two share no object. */
export function clientOf(network: Network, user: Process, coordinator: SimulatedCoordinator, secret: string) {
  const arriving = (codec: Codec, request: unknown) => ({
    proof: { via: "bearer" as const, secret },
    traceparent: undefined,
    read: () => copy(codec, request),
  });
  return new Client({
    url: coordinator.url,
    hasConnected: true,
    unary: (endpoint, request, { signal }) =>
      new Promise((resolve, reject) => {
        signal?.addEventListener("abort", () => reject(signal.reason));
        coordinator
          .request(user, silenceMs, ({ api }) => api.unary(endpoint, arriving(endpoint.requestType, request)))
          .then((reply) => resolve(copy(endpoint.responseType, reply)), reject);
      }),
    stream(endpoint, request, { signal }) {
      const gone = new AbortController();
      const messages = new PassThrough({ objectMode: true, signal }).on("close", () => connection.close());
      const connection = network.connect(user, coordinator.process, {
        client: () => messages.writableEnded || messages.destroy(new BatonError("unavailable", "The stream broke.")),
        server: () => gone.abort(),
      });
      const write = (message: unknown) => {
        const copied = copy(endpoint.responseType, message);
        connection.toClient(() => messages.write(copied));
        return undefined;
      };
      connection.toServer(() =>
        coordinator
          .serve(({ api }) => api.stream(endpoint, arriving(endpoint.requestType, request), gone, write))
          .then(
            () => connection.toClient(() => messages.end()),
            (error) => connection.toClient(() => messages.destroy(error)),
          ),
      );
      return messages;
    },
    connect: () => Promise.reject(new Error("Streams are not simulated.")),
    post: () => Promise.reject(new Error("A client's uploads are not simulated")),
    close() {},
  });
}
