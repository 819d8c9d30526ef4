import { createHash, randomBytes } from "node:crypto";
import { createAccount, createOperator, type KeyPair } from "@nats-io/nkeys";

export interface KeyPairPem {
  cert: string;
  key: string;
}

export interface Ca extends KeyPairPem {
  /** Each CA that came before, the latest first, and the certificate in which it vouched for its successor. */
  former?: { cert: string; successor: string }[];
}

export type NatsSeeds = Record<"operator" | "system" | "account", string>;

/** The part of the identity that is never encrypted. */
interface PublicIdentity {
  id: string;
  /** Raised at each change, so that other coordinators can tell. */
  version?: number;
  /** When it was last restored from a backup. */
  restoredAtMs?: number;
}

/** What every coordinator of one cluster shares. */
export interface Identity extends PublicIdentity {
  /** Signs short-lived tickets. */
  secret: string;
  natsSeeds: NatsSeeds;
  /** After a rotation: what NATS trusts until it is restarted with its new config. */
  formerNatsSeeds?: NatsSeeds;
  /** Made when a coordinator first needs TLS and has no certificate. */
  ca?: Ca;
  /** They encrypt stored values and packs, and the last is the current one. None is ever dropped. */
  dataKeys?: { id: string; hex: string }[];
}

export type StoredIdentity = Identity | (PublicIdentity & { encrypted: string });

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

/** 256 bits. */
export function randomKey(): string {
  return randomBytes(32).toString("hex");
}

export function createNatsSeeds(): NatsSeeds {
  const seed = (pair: KeyPair): string => new TextDecoder().decode(pair.getSeed());
  return { operator: seed(createOperator()), system: seed(createAccount()), account: seed(createAccount()) };
}

export function createIdentity(): Identity {
  return { id: randomId(), secret: randomSecret(), natsSeeds: createNatsSeeds() };
}

export function addDataKey(identity: Identity): Identity {
  return { ...identity, dataKeys: [...(identity.dataKeys ?? []), { id: randomId().slice(0, 8), hex: randomKey() }] };
}
