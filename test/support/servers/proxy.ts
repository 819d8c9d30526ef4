import { once } from "node:events";
import { connect, createServer, type Socket } from "node:net";
import { freePort } from "./ports.ts";

export type TcpProxy = Awaited<ReturnType<typeof startProxy>>;

/** Sees each chunk of a connection, and returns what to pass on in its place. `connection` is the client's. */
export type Tap = (bytes: Buffer, fromClient: boolean, connection: Socket) => Buffer;

/**
 * A loopback TCP proxy that gives each new connection to the next of `targets`.
 * Cut off, it behaves like a lost network: nothing is closed or refused, and nothing arrives.
 */
export async function startProxy(targets: string[]) {
  const sockets = new Set<Socket>();
  let held: (() => void)[] | undefined;
  let connections = 0;
  let tap: Tap | undefined;
  const deliver = (action: () => void) => (held ? held.push(action) : action());

  const forward = (from: Socket, to: Socket, client: Socket) => {
    sockets.add(from);
    from.on("data", (received) => {
      const bytes = tap?.(received, from === client, client) ?? received;
      if (held) from.pause();
      deliver(() => (to.write(bytes) ? from.resume() : from.pause()));
    });
    to.on("drain", () => from.resume());
    from.on("error", () => {});
    from.on("close", () => {
      sockets.delete(from);
      deliver(() => to.end(() => to.destroy()));
    });
  };

  const server = createServer({ noDelay: true }, (socket) => {
    const target = new URL(targets[connections++ % targets.length] as string);
    const upstream = connect({ host: "127.0.0.1", port: Number(target.port), noDelay: true });
    forward(socket, upstream, socket);
    forward(upstream, socket, socket);
  });
  const port = await freePort();
  await once(server.listen(port, "127.0.0.1"), "listening");

  return {
    /** The first target's URL, through the proxy. */
    url: (targets[0] as string).replace(/:\d+(?=\/|$)/, `:${port}`),
    tap(next?: Tap) {
      tap = next;
    },
    cutOff() {
      held ??= [];
    },
    heal() {
      const actions = held ?? [];
      held = undefined;
      for (const action of actions) action();
    },
    stop() {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}
