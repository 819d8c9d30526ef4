import { PassThrough } from "node:stream";
import { type Codec, encode } from "@baton/protocol";
import { Client } from "../../packages/client/src/client.ts";
import type { Api } from "../../services/coordinator/src/api/handlers.ts";

const copy = (codec: Codec, message: unknown) => codec.decode(encode(codec, message));

/** The SDK, calling a coordinator in this process. Messages are encoded, so that the two share no object. */
export function clientOf(api: Api, secret: string) {
  const arriving = (codec: Codec, request: unknown) => ({
    proof: { via: "bearer" as const, secret },
    traceparent: undefined,
    read: () => copy(codec, request),
  });
  return new Client({
    url: "http://simulated",
    hasConnected: true,
    unary: async (endpoint, request) =>
      copy(endpoint.responseType, await api.unary(endpoint, arriving(endpoint.requestType, request))),
    stream(endpoint, request) {
      const gone = new AbortController();
      const messages = new PassThrough({ objectMode: true }).on("close", () => gone.abort());
      const write = (message: unknown) => void messages.write(copy(endpoint.responseType, message));
      api.stream(endpoint, arriving(endpoint.requestType, request), gone, write).then(
        () => messages.end(),
        (error) => messages.destroy(error),
      );
      return messages;
    },
    post: () => Promise.reject(new Error("Files are not simulated")),
    close() {},
  });
}
