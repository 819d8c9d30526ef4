import { once } from "node:events";
import { type AddressInfo, createServer, type Socket } from "node:net";
import { joinSocket } from "@baton/link/join-socket";
import { BatonError, hasCode, messageOf } from "@baton/protocol";
import type { Client } from "./client.ts";

export interface ForwardOptions {
  /** On the session's node. */
  port: number;
  /** On this machine's loopback. By default the same, and with 0 any that is free. */
  localPort?: number;
  /** Called when a connection can't be made, for example because nothing listens. The forward goes on. */
  onError?(error: BatonError): void;
}

export interface Forward {
  readonly localPort: number;
  /** Also ends the open connections. */
  close(): void;
}

/** Each connection goes to the node that the session has at that moment. */
export async function forward(client: Client, sessionId: string, options: ForwardOptions): Promise<Forward> {
  const { port, localPort = port, onError } = options;
  // A session that is between nodes may be on one by the first connection. A refusal will stand.
  await client.openPort(sessionId, port, { checkOnly: true }).then(
    ({ stream }) => stream.close(),
    (error) => (hasCode(error, "not_held") ? onError?.(error) : Promise.reject(error)),
  );

  const sockets = new Set<Socket>();
  async function carry(socket: Socket): Promise<void> {
    sockets.add(socket.on("error", () => {}));
    try {
      await joinSocket((await client.openPort(sessionId, port)).stream, socket);
    } catch (error) {
      socket.destroy();
      onError?.(error as BatonError);
    }
    sockets.delete(socket);
  }
  const server = createServer({ allowHalfOpen: true, noDelay: true }, (socket) => void carry(socket));
  try {
    await once(server.listen(localPort, "127.0.0.1"), "listening");
  } catch (cause) {
    const why = (cause as { code?: string }).code === "EADDRINUSE" ? "it is in use" : messageOf(cause);
    throw new BatonError("conflict", `Can't listen on port ${localPort} here: ${why}. Choose another local port.`, {
      cause,
    });
  }
  return {
    localPort: (server.address() as AddressInfo).port,
    close(): void {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}
