import { createCipheriv, createDecipheriv, createHmac, hkdfSync, randomBytes } from "node:crypto";

const nonceBytes = 12;
const tagBytes = 16;
const blockBytes = 16;

/** A secret key is random text, so it needs no stretching. */
export function deriveKey(secretKey: string): Buffer {
  return Buffer.from(hkdfSync("sha256", secretKey, "", "baton secret key", 32));
}

/** AES-256-GCM. The result is the nonce, the ciphertext and the tag, in base64url. */
export function encrypt(key: Uint8Array, text: string): string {
  const nonce = randomBytes(nonceBytes);
  const cipher = createCipheriv("aes-256-gcm", key, nonce);
  return Buffer.concat([nonce, cipher.update(text), cipher.final(), cipher.getAuthTag()]).toString("base64url");
}

/** Undefined if the key is wrong or the ciphertext was changed. */
export function decrypt(key: Uint8Array, encrypted: string): string | undefined {
  const bytes = Buffer.from(encrypted, "base64url");
  try {
    const decipher = createDecipheriv("aes-256-gcm", key, bytes.subarray(0, nonceBytes), { authTagLength: tagBytes });
    decipher.setAuthTag(bytes.subarray(-tagBytes));
    return Buffer.concat([decipher.update(bytes.subarray(nonceBytes, -tagBytes)), decipher.final()]).toString();
  } catch {
    return undefined;
  }
}

/**
 * Encrypts or decrypts the bytes that lie at `offset` in a pack. AES-256-CTR keeps offsets, so one chunk can be read
 * alone. It needs no tag, because every chunk is checked against its SHA-256 before it is used.
 */
export function cryptPack(key: Uint8Array, packId: string, bytes: Uint8Array, offset = 0): Buffer {
  const counter = Buffer.alloc(blockBytes);
  counter.writeUInt32BE(Math.floor(offset / blockBytes), blockBytes - 4);
  const cipher = createCipheriv("aes-256-ctr", createHmac("sha256", key).update(`pack ${packId}`).digest(), counter);
  cipher.update(Buffer.alloc(offset % blockBytes));
  return cipher.update(bytes);
}
