import { ByteStream } from "@baton/link/streams";
import { BatonError, routes, type StreamRequest } from "@baton/protocol";
import { systemClock } from "@baton/runtime";
import type { CallOptions, Transport } from "./transport.ts";

export interface OpenedStream {
  stream: ByteStream;
  /** The name of the node at its other end. */
  node: string;
}

/** Resolves once the node has accepted the request. It is tried once, since a command must not run twice. */
export async function openStream(
  transport: Transport,
  request: StreamRequest,
  { signal }: CallOptions,
): Promise<OpenedStream> {
  const stream = new ByteStream(await transport.connect(routes.stream), systemClock);
  if (signal?.aborted) stream.close(signal.reason);
  signal?.addEventListener("abort", () => stream.close(signal.reason), { signal: stream.closed });
  stream.send({ $case: "request", value: request });
  const frame = await stream.read();
  if (frame.$case === "opened") return { stream, node: frame.value };
  stream.close();
  throw new BatonError("internal", "The node did not begin the stream with `opened`.");
}
