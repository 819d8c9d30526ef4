import { Socket } from "node:net";
import type { Duplex } from "node:stream";
import { finished } from "node:stream/promises";
import { limits } from "@baton/protocol";
import type { ByteStream } from "./streams/byte-stream.ts";

/** A reset tells the peer that what it has received is not whole. Only TCP has one. */
function reset(socket: Duplex): void {
  if (socket instanceof Socket && socket.remotePort && socket.writable) socket.resetAndDestroy();
  else socket.destroy();
}

/**
 * Carries a connection over a stream until both directions have ended, then closes both. The socket must allow
 * half-open connections. Never rejects: a failure on one side breaks the connection on the other.
 */
export async function joinSocket(stream: ByteStream, socket: Duplex): Promise<void> {
  const send = async (): Promise<void> => {
    for await (const chunk of socket.iterator({ destroyOnReturn: false })) await stream.write(chunk);
    stream.send({ $case: "end", value: {} });
  };
  const receive = async (): Promise<void> => {
    for (let frame = await stream.read(); frame.$case === "data"; frame = await stream.read()) {
      const { value } = frame;
      await new Promise((resolve) => socket.write(value, resolve));
    }
    await finished(socket.end(), { readable: false });
  };
  socket.on("error", () => stream.close());
  stream.openWindow(limits.streams.windowBytes);
  const received = receive();
  // The other side may close as soon as it has sent its end, while this socket has yet to take what came before.
  const closed = stream.whenClosed.then(() => (stream.hasReceivedEnd ? received : reset(socket)));
  await Promise.race([Promise.all([send(), received]), closed]).catch(() => reset(socket));
  stream.close();
  socket.destroy();
}
