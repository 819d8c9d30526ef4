import { once } from "node:events";
import { existsSync } from "node:fs";
import { request } from "node:http";
import { type AddressInfo, createServer } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { Gateway } from "./gateway.ts";

test("a sandbox's gateway tunnels to the agent's own hosts and to no other, and leaves nothing behind", async () => {
  const server = createServer((socket) => socket.pipe(socket)).listen(0, "127.0.0.1");
  onTestFinished(() => void server.close());
  await once(server, "listening");
  const authority = `127.0.0.1:${(server.address() as AddressInfo).port}`;
  const gateway = await Gateway.open(undefined, true);
  const { socketPath } = gateway;
  const tunnel = () => once(request({ socketPath, method: "CONNECT", path: authority }).end(), "connect");

  const [refusal, closed] = await tunnel();
  closed.destroy();
  expect(refusal.statusCode).toBe(403);

  gateway.hosts = [authority];
  const [, socket] = await tunnel();
  socket.write("ping");
  expect(String(await once(socket, "data"))).toBe("ping");
  socket.destroy();
  await gateway.close();
  expect(existsSync(socketPath)).toBe(false);
});
