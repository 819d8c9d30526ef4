import { once } from "node:events";
import { duplexPair } from "node:stream";
import { connect, createServer } from "node:tls";
import { expect, test } from "vitest";
import type { Ca, KeyPairPem } from "../store/identity.ts";
import { createCa, issueCertificate } from "./certificates.ts";

async function handshake(pair: KeyPairPem, ca: string) {
  const [near, far] = duplexPair();
  createServer({ cert: pair.cert, key: pair.key }).emit("connection", far);
  const client = connect({ socket: near, ca, servername: "localhost" });
  const outcome = await once(client, "secureConnect").then(
    () => "trusted",
    () => "refused",
  );
  client.destroy();
  return outcome;
}

test("a server's certificate is trusted through its CA and every earlier one, but no later one", async () => {
  const cas: Ca[] = [];
  // Enough that some serial number begins with a set bit.
  while (cas.length < 12) cas.push(await createCa("cluster", cas.at(-1)));
  const pair = await issueCertificate({ identity: { ca: cas.at(-2) } } as never, ["localhost"]);
  const outcomes = await Promise.all(cas.map(({ cert }) => handshake(pair, cert)));
  expect(outcomes).toEqual([...Array(11).fill("trusted"), "refused"]);
  expect(await handshake(pair, (await createCa("cluster")).cert)).toBe("refused");
});
