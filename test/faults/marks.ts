import { once } from "node:events";
import { type AddressInfo, createServer } from "node:net";

/** Collects the tokens that commands write to `path`. It is a socket, since a guest can write no file outside its own. */
export async function collectMarks() {
  const tokens: string[] = [];
  const server = createServer((socket) =>
    socket.on("error", () => {}).on("data", (line) => tokens.push(`${line}`.trim())),
  );
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  const path = `/dev/tcp/127.0.0.1/${(server.address() as AddressInfo).port}`;
  return { tokens, path, close: () => server.close() };
}
