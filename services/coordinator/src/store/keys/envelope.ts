// The secret key encrypts the cluster's identity, and the data keys in the identity encrypt everything else.
import { BatonError } from "@baton/protocol";
import type { Identity, StoredIdentity } from "../identity.ts";
import { decrypt, deriveKey, encrypt } from "./cipher.ts";

/** Where the secret key is kept, outside the database. */
export interface KeySource {
  /** For people: a path, or the name of a variable. */
  name: string;
  /** The first is the one to use from the next rotation on. Any may open what is stored. */
  read(): string[];
  /** Present where Baton may make a key itself. The keys are durable when it returns. */
  write?(secretKeys: string[]): void;
}

export const noKey: KeySource = { name: "BATON_SECRET_KEY", read: () => [] };

export interface Unlocked {
  identity: Identity;
  /** The key that opened it. Absent if it was not encrypted. */
  secretKey?: string;
}

export function lockIdentity({ identity, secretKey }: Unlocked): StoredIdentity {
  if (secretKey === undefined) return identity;
  const { id, version, restoredAtMs, ...keys } = identity;
  return { id, version, restoredAtMs, encrypted: encrypt(deriveKey(secretKey), JSON.stringify(keys)) };
}

export function unlockIdentity(stored: StoredIdentity, source: KeySource): Unlocked {
  if (!("encrypted" in stored)) return { identity: stored };
  const { encrypted, ...open } = stored;
  const secretKeys = source.read();
  for (const secretKey of secretKeys) {
    const json = decrypt(deriveKey(secretKey), encrypted);
    if (json !== undefined) return { identity: { ...JSON.parse(json), ...open }, secretKey };
  }
  const cause = secretKeys.length > 0 ? "holds another key" : source.write ? "is missing" : "is not set";
  const advice = `${source.write ? "Put the right file back" : "Set it to the cluster's key"}, or restore a backup.`;
  throw new BatonError("conflict", `The database is encrypted, and ${source.name} ${cause}. ${advice}`);
}
