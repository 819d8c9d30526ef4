import { createUser, type KeyPair } from "@nats-io/nkeys";
import { expect, test } from "vitest";
import ed25519 from "./ed25519.ts";

test("a signature is the one that NATS's own library makes", () => {
  const user = createUser() as KeyPair & { getRawSeed(): Uint8Array };
  const nonce = Buffer.from("a server's nonce");
  const { secretKey } = ed25519.sign.keyPair.fromSeed(user.getRawSeed());
  expect([...ed25519.sign.detached(nonce, secretKey)]).toEqual([...user.sign(nonce)]);
});

test("a public key is the one of RFC 8032's first example", () => {
  const seed = Buffer.from("9d61b19deffd5a60ba844af492ec2cc44449c5697b326919703bac031cae7f60", "hex");
  expect(Buffer.from(ed25519.sign.keyPair.fromSeed(seed).publicKey).toString("hex")).toBe(
    "d75a980182b10ab7d54bfed3c964073a0ee172f3daa62325af021a68f707511a",
  );
});
