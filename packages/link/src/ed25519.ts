// The bundle puts this in the place of tweetnacl, with the calls that NATS's keys make to sign. tweetnacl takes 5 ms or
// more for each, in JavaScript, and a coordinator needs several for every node that connects.
import { createPrivateKey, createPublicKey, type KeyObject, randomBytes, sign as signWith } from "node:crypto";

const keyBytes = 32;
/** RFC 8410: an Ed25519 key in PKCS #8 is these bytes and then its seed. */
const pkcs8Prefix = Buffer.from("302e020100300506032b657004220420", "hex");

function privateKey(seed: Uint8Array): KeyObject {
  return createPrivateKey({ key: Buffer.concat([pkcs8Prefix, seed]), format: "der", type: "pkcs8" });
}

function fromSeed(seed: Uint8Array): { publicKey: Uint8Array; secretKey: Uint8Array } {
  const publicKey = createPublicKey(privateKey(seed)).export({ format: "der", type: "spki" }).subarray(-keyBytes);
  return { publicKey, secretKey: Buffer.concat([seed, publicKey]) };
}

function detached(message: Uint8Array, secretKey: Uint8Array): Uint8Array {
  return signWith(null, message, privateKey(secretKey.subarray(0, keyBytes)));
}

const sign = { keyPair: { fromSeed }, detached };
export default { sign, randomBytes };
