import { once } from "node:events";
import { type Endpoint, encode, endpoints, errorCodeTrailer, errorStatuses, limits } from "@baton/protocol";
import {
  type ConnectionInjector,
  Metadata,
  Server,
  ServerCredentials,
  type ServerUnaryCall,
  type ServerWritableStream,
  type StatusObject,
  type sendUnaryData,
} from "@grpc/grpc-js";
import type { Logger } from "pino";
import { bearerProof } from "../auth/authenticator.ts";
import { Page } from "../feeds/page.ts";
import { toFault } from "../http/faults.ts";
import { type Api, clientGone, type IncomingCall } from "./handlers.ts";
import type { Listener } from "./listener.ts";
import { readProtobufRequest } from "./requests.ts";

function incomingCall(
  endpoint: Endpoint,
  { metadata, request }: { metadata: Metadata; request: Buffer },
): IncomingCall {
  const header = (name: string): string | undefined => metadata.get(name)[0]?.toString();
  return {
    proof: bearerProof(header("authorization")),
    traceparent: header("traceparent"),
    read: () => readProtobufRequest(endpoint, request),
  };
}

function toStatus(error: unknown, log: Logger): StatusObject {
  const { code, message } = toFault(error, log);
  const metadata = new Metadata();
  metadata.set(errorCodeTrailer, code);
  // The library percent-encodes the text, and throws at half a character.
  const details = message.slice(0, limits.grpcErrorChars).toWellFormed();
  return { code: errorStatuses[code].grpc, details, metadata };
}

/** Serves the API on connections that the listener hands over, with any TLS already undone. */
export function createGrpcServer(api: Api, listener: Listener, log: Logger): ConnectionInjector {
  const server = new Server({
    "grpc.max_receive_message_length": limits.maxMessageBytes,
    "grpc.keepalive_time_ms": 30_000,
    "grpc.enable_channelz": 0,
  });
  for (const endpoint of endpoints) {
    const unary = (call: ServerUnaryCall<Buffer, unknown>, respond: sendUnaryData<unknown>): void => {
      api.unary(endpoint, incomingCall(endpoint, call)).then(
        (response) => respond(null, response),
        (error) => respond(toStatus(error, log)),
      );
    };
    const stream = (call: ServerWritableStream<Buffer, unknown>): void => {
      const controller = new AbortController();
      call.on("cancelled", () => controller.abort(clientGone));
      const incoming = { ...incomingCall(endpoint, call), connection: listener.socketFrom(call.getPeer()) };
      api
        .stream(endpoint, incoming, controller, (message) =>
          call.write(message) ? undefined : once(call, "drain", controller),
        )
        .then(
          () => call.end(),
          (error) => call.emit("error", toStatus(error, log)),
        );
    };
    const serialize = (message: unknown): Buffer => {
      const bytes = message instanceof Page ? message.bytes : encode(endpoint.responseType, message);
      return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
    };
    const keepBytes = (bytes: Buffer): Buffer => bytes;
    if (endpoint.responseStream)
      server.register(endpoint.grpcPath, stream as never, serialize, keepBytes, "serverStream");
    else server.register(endpoint.grpcPath, unary as never, serialize, keepBytes, "unary");
  }
  return server.createConnectionInjector(ServerCredentials.createInsecure());
}
