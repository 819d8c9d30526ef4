import { createHash, randomBytes } from "node:crypto";
import { createAccount, createOperator, type KeyPair } from "@nats-io/nkeys";

export interface KeyPairPem {
  cert: string;
  key: string;
}

/** What every coordinator of one cluster shares. */
export interface Identity {
  id: string;
  /** Signs short-lived tickets. */
  secret: string;
  natsSeeds: { operator: string; system: string; account: string };
  /** Made when a coordinator first needs TLS and has no certificate. */
  ca?: KeyPairPem;
  /** When it was last restored from a backup. */
  restoredAtMs?: number;
}

export function randomId(): string {
  return randomBytes(10).toString("hex");
}

export function randomSecret(): string {
  return randomBytes(24).toString("hex");
}

/** Secrets are random, so a fast hash is as good as a slow one. */
export function sha256(content: string | Uint8Array): string {
  return createHash("sha256").update(content).digest("hex");
}

/** An id that repeats when its cause does. */
export function derivedId(...cause: string[]): string {
  return sha256(JSON.stringify(cause)).slice(0, 20);
}

export function createIdentity(): Identity {
  const seed = (pair: KeyPair): string => new TextDecoder().decode(pair.getSeed());
  return {
    id: randomId(),
    secret: randomSecret(),
    natsSeeds: { operator: seed(createOperator()), system: seed(createAccount()), account: seed(createAccount()) },
  };
}
