import type { ByteStream } from "@baton/link";
import { BatonError, messageOf, type StreamAddress, type StreamRequest } from "@baton/protocol";
import type { Logger } from "pino";
import type { Link } from "../link/link.ts";

/**
 * Connects to a client that waits at `address`, and lets `serve` answer its request. The client is told why, if `serve`
 * fails or `signal` is aborted. Never rejects.
 */
export async function serveStream(
  { link, log }: { link: Link; log: Logger },
  address: StreamAddress,
  signal: AbortSignal,
  serve: (stream: ByteStream, request: StreamRequest) => Promise<void>,
): Promise<void> {
  let stream: ByteStream | undefined;
  const stop = (): void => stream?.fail(signal.reason);
  signal.addEventListener("abort", stop);
  try {
    stream = await link.connect(address);
    signal.throwIfAborted();
    const first = await stream.read();
    if (first.$case === "request") await serve(stream, first.value);
    stream.close();
  } catch (err) {
    log.debug({ err }, "A stream has ended");
    stream?.fail(err instanceof BatonError ? err : new BatonError("conflict", messageOf(err)));
  } finally {
    signal.removeEventListener("abort", stop);
  }
}
