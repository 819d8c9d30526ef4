import { once } from "node:events";
import { createServer } from "node:http2";
import type { AddressInfo } from "node:net";
import { type Endpoint, endpoints } from "@baton/protocol";
import { expect, onTestFinished, test } from "vitest";
import { GrpcTransport } from "./grpc.ts";

test.each([
  [413, "too_large", "HTTP 413"],
  [404, "internal", "HTTP 404"],
  [403, "internal", "HTTP 403"],
  [429, "unavailable", "Can't reach"],
  [502, "unavailable", "Can't reach"],
])("a proxy's own %i is %s", async (status, code, words) => {
  const proxy = createServer((_, response) => response.writeHead(status).end("<html>No</html>"));
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  const transport = new GrpcTransport({
    url: `http://127.0.0.1:${(proxy.address() as AddressInfo).port}`,
    secret: "a",
  });
  onTestFinished(() => {
    transport.close();
    proxy.close();
  });
  const endpoint = endpoints.find(({ key }) => key === "get") as Endpoint;
  const asked = transport.unary(endpoint, { sessionId: "a" }, {});
  await expect(asked).rejects.toMatchObject({ code, message: expect.stringContaining(words) });
});
