import { once } from "node:events";
import { connect, createServer, type Socket } from "node:net";
import { freePort } from "./ports.ts";

const segmentBytes = 1448;
/** What one connection may have on its way, as TCP's window would allow. */
const windowBytes = 256 * 1024;

/**
 * A loopback proxy with the faults of a poor network. All connections share the bandwidth of each direction, and queue
 * for it. A lost segment holds up those behind it until it has been sent again.
 */
export async function startSlowLink(target: string, link: { delayMs: number; loss: number; bytesPerMs: number }) {
  const sockets = new Set<Socket>();
  const carry = (from: Socket, to: Socket, line: { freeAtMs: number }) => {
    let [inFlight, arrived] = [0, Promise.resolve()];
    const deliver = (bytes: number, arrive: () => void) => {
      line.freeAtMs = Math.max(line.freeAtMs, performance.now()) + bytes / link.bytesPerMs;
      const isLost = Math.random() > (1 - link.loss) ** Math.ceil(bytes / segmentBytes);
      const waitMs = line.freeAtMs - performance.now() + link.delayMs * (isLost ? 3 : 1);
      const due = new Promise((resolve) => setTimeout(resolve, waitMs));
      arrived = Promise.all([arrived, due]).then(arrive);
    };
    sockets.add(from.on("error", () => {}).on("close", () => deliver(0, () => to.end(() => to.destroy()))));
    from.on("data", (bytes) => {
      inFlight += bytes.length;
      if (inFlight >= windowBytes) from.pause();
      deliver(bytes.length, () => {
        to.write(bytes);
        inFlight -= bytes.length;
        from.resume();
      });
    });
  };
  const [up, down] = [{ freeAtMs: 0 }, { freeAtMs: 0 }];
  const server = createServer({ noDelay: true }, (socket) => {
    const upstream = connect({ host: "127.0.0.1", port: Number(new URL(target).port), noDelay: true });
    carry(socket, upstream, up);
    carry(upstream, socket, down);
  });
  const port = await freePort();
  await once(server.listen(port, "127.0.0.1"), "listening");
  return {
    url: `http://127.0.0.1:${port}`,
    stop() {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}
