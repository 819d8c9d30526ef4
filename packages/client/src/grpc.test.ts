import { once } from "node:events";
import { createServer } from "node:http2";
import type { AddressInfo } from "node:net";
import { type Endpoint, endpoints, limits } from "@baton/protocol";
import { expect, onTestFinished, test } from "vitest";
import { GrpcTransport } from "./grpc.ts";

/** Asks a server that answers every request with this status. */
async function ask(status: number) {
  const windows: (number | undefined)[] = [];
  const proxy = createServer((request, response) => {
    windows.push(request.stream.session?.remoteSettings.initialWindowSize);
    response.writeHead(status).end("<html>No</html>");
  });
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
  return { error: await transport.unary(endpoint, { sessionId: "a" }, {}).catch((error) => error), windows };
}

test.each([
  [413, "too_large", "HTTP 413"],
  [404, "internal", "HTTP 404"],
  [403, "internal", "HTTP 403"],
  [429, "unavailable", "Can't reach"],
  [502, "unavailable", "Can't reach"],
])("a proxy's own %i is %s", async (status, code, words) => {
  expect((await ask(status)).error).toMatchObject({ code, message: expect.stringContaining(words) });
});

test("a server may send megabytes ahead, which a distant one needs", async () => {
  expect((await ask(404)).windows).toEqual([limits.grpcWindowBytes]);
});
