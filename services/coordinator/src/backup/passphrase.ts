// A backup with a passphrase is a magic line, a salt, and frames: a length, AES-256-GCM ciphertext and its tag. Each
// frame's nonce is its number and the last is empty, so none can be dropped or moved. The age format would do the same,
// but its JavaScript library encrypts in JavaScript, far below a disk's speed.
import { createCipheriv, createDecipheriv, randomBytes, scryptSync } from "node:crypto";
import { BatonError, limits } from "@baton/protocol";
import { ByteReader } from "./byte-reader.ts";

const magic = Buffer.from("baton encrypted backup 1\n");
const saltBytes = 16;
const tagBytes = 16;

function stretch(passphrase: string, salt: Buffer): Buffer {
  return scryptSync(passphrase.normalize("NFKC"), salt, 32, { N: 2 ** 17, r: 8, p: 1, maxmem: 2 ** 28 });
}

function nonceOf(frame: number): Buffer {
  const nonce = Buffer.alloc(12);
  nonce.writeUIntBE(frame, 6, 6);
  return nonce;
}

export async function* encryptBackup(bytes: AsyncIterable<Uint8Array>, passphrase: string): AsyncGenerator<Uint8Array> {
  const salt = randomBytes(saltBytes);
  const key = stretch(passphrase, salt);
  let frames = 0;
  const frame = (plain: Uint8Array): Buffer[] => {
    const length = Buffer.alloc(4);
    length.writeUInt32BE(plain.length);
    const cipher = createCipheriv("aes-256-gcm", key, nonceOf(frames++));
    return [length, cipher.update(plain), Buffer.concat([cipher.final(), cipher.getAuthTag()])];
  };
  yield Buffer.concat([magic, salt]);
  const { partBytes } = limits.backup;
  for await (const part of bytes) {
    for (let at = 0; at < part.length; at += partBytes) yield* frame(part.subarray(at, at + partBytes));
  }
  yield* frame(new Uint8Array());
}

async function* decryptFrames(reader: ByteReader, key: Buffer): AsyncGenerator<Uint8Array> {
  for (let frame = 0; ; frame++) {
    const header = await reader.bytes(4);
    const length = header.length === 4 ? header.readUInt32BE() : 0;
    const decipher = createDecipheriv("aes-256-gcm", key, nonceOf(frame), { authTagLength: tagBytes });
    const plain = decipher.update(await reader.bytes(Math.min(length, limits.backup.partBytes)));
    const tag = await reader.bytes(tagBytes);
    if (tag.length < tagBytes) throw new Error("it ends early");
    try {
      decipher.setAuthTag(tag).final();
    } catch (cause) {
      if (frame > 0) throw new Error("it was changed after it was encrypted", { cause });
      throw new BatonError("invalid", "That is not this backup's passphrase. Nothing was restored.", { cause });
    }
    if (length === 0) return;
    yield plain;
  }
}

/** The backup inside `input`. It asks for the passphrase only if there is one. */
export async function* decryptBackup(
  input: AsyncIterable<Uint8Array>,
  askPassphrase: () => Promise<string>,
): AsyncGenerator<Uint8Array> {
  const reader = new ByteReader(input);
  const start = await reader.bytes(magic.length);
  if (start.equals(magic)) {
    const salt = await reader.bytes(saltBytes);
    yield* decryptFrames(reader, stretch(await askPassphrase(), salt));
  } else {
    yield start;
    yield* reader.rest();
  }
}
