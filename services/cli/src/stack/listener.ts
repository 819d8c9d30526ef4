import { once } from "node:events";
import { createServer } from "node:net";
import { BatonError, messageOf } from "@baton/protocol";

/** Finds a wrong address or a taken port before the seconds that a first start takes. */
export async function checkListener(host: string, port: number): Promise<void> {
  const server = createServer((socket) => socket.destroy());
  try {
    await once(server.listen(port, host), "listening");
  } catch (cause) {
    const { code } = cause as NodeJS.ErrnoException;
    if (code === "EADDRINUSE" || code === "EACCES") {
      const why = code === "EACCES" ? "needs privileges" : "is in use";
      throw new BatonError("conflict", `Port ${port} ${why}. Pass another --port; --port 0 picks a free one.`, {
        cause,
      });
    }
    const advice = "--listen takes an address of this machine, without a port; 0.0.0.0 means all.";
    throw new BatonError("invalid", `Can't listen on ${host}: ${messageOf(cause)}. ${advice}`, { cause });
  }
  await once(server.close(), "close");
}
