import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingMessage, request } from "node:http";
import type { AddressInfo } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { readBody } from "./bodies.ts";

const limit = 4_000_000;

/** Sends the headers, and gives the request's two ends. */
async function begin(headers: Record<string, number>) {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const sending = request({ host: "127.0.0.1", port: (server.address() as AddressInfo).port, method: "POST", headers });
  sending.on("error", () => {}).flushHeaders();
  onTestFinished(() => {
    sending.destroy();
    server.close();
  });
  const [incoming] = (await once(server, "request")) as [IncomingMessage];
  return { sending, incoming };
}

test.each([
  { size: 100, isStated: true },
  { size: limit, isStated: true },
  { size: limit, isStated: false },
])("reads a body of $size bytes whose length is stated: $isStated", async ({ size, isStated }) => {
  const { sending, incoming } = await begin(isStated ? { "content-length": size } : {});
  const bytes = randomBytes(size);
  sending.end(bytes);

  expect((await readBody(incoming, limit)).equals(bytes)).toBe(true);
});

test.each([100, limit])("refuses a body of %i bytes that is cut short", async (size) => {
  const { sending, incoming } = await begin({ "content-length": size });
  const reading = readBody(incoming, limit);
  sending.write(Buffer.alloc(size / 2), () => sending.destroy());

  await expect(reading).rejects.toMatchObject({ code: "invalid", message: "The request ended early." });
});

test.each([100, limit])("refuses a body of %i bytes whose sender left before it was read", async (size) => {
  const { sending, incoming } = await begin({ "content-length": size });
  sending.destroy();
  await new Promise((resolve) => incoming.once("close", resolve));

  await expect(readBody(incoming, limit)).rejects.toMatchObject({ code: "invalid" });
});

test("refuses a stated length over the limit before any of the body comes", async () => {
  const { incoming } = await begin({ "content-length": limit + 1 });

  await expect(readBody(incoming, limit)).rejects.toMatchObject({ code: "too_large" });
});
