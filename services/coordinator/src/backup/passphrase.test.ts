import { randomBytes } from "node:crypto";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { expect, test } from "vitest";
import { decryptBackup, encryptBackup } from "./passphrase.ts";

const plain = randomBytes(2_500_000);
const encrypted = await buffer(encryptBackup(Readable.from([plain.subarray(0, 10), plain.subarray(10)]), "caf\u00e9"));
const open = (bytes: Buffer, passphrase: string) =>
  buffer(decryptBackup(Readable.from([bytes.subarray(0, 7), bytes.subarray(7)]), async () => passphrase));

test("a backup opens with its passphrase, however a keyboard composes it, and with no other", async () => {
  expect((await open(encrypted, "cafe\u0301")).equals(plain)).toBe(true);
  await expect(open(encrypted, "cafe")).rejects.toThrow("not this backup's passphrase");
});

test("one that was changed, or cut at the end of a frame, is refused", async () => {
  const changed = Buffer.from(encrypted);
  changed[2_000_000] ^= 1;
  await expect(open(changed, "caf\u00e9")).rejects.toThrow("changed");
  await expect(open(encrypted.subarray(0, -20), "caf\u00e9")).rejects.toThrow("ends early");
});
