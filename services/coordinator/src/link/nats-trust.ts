import { subjects } from "@baton/protocol";
import { encodeAccount, encodeOperator, encodeUser, type User } from "@nats-io/jwt";
import { createUser, fromSeed } from "@nats-io/nkeys";
import { type Authenticator, jwtAuthenticator } from "@nats-io/transport-node";
import { type Identity, type NatsSeeds, sha256 } from "../store/identity.ts";
import type { Store } from "../store/store.ts";

const unlimited = { subs: -1, data: -1, payload: -1, conn: -1, leaf: -1, imports: -1, exports: -1, wildcards: true };
/** A revocation covers credentials issued up to its time, so one far ahead covers them all. */
const forever = 4_102_444_800;

const publicKeyOf = (seed: string): string => fromSeed(new TextEncoder().encode(seed)).getPublicKey();

/**
 * Only the system account is in the config. Coordinators supply the other, with its revocations, each time they connect,
 * so a server that has lost its state admits no node until it knows who was removed.
 */
export async function natsServerConfig(
  { identity }: Store,
  options: { listen: string; dataDir: string; cluster?: string; routes?: string[] },
): Promise<string> {
  const { operator, system } = identity.natsSeeds;
  const systemKey = publicKeyOf(system);
  return `listen: ${JSON.stringify(options.listen)}
operator: ${await encodeOperator("baton", operator, { system_account: systemKey })}
system_account: ${systemKey}
resolver: { type: full, dir: ${JSON.stringify(options.dataDir)}, timeout: "250ms", interval: "10s" }
resolver_preload: { ${systemKey}: ${await encodeAccount("system", system, { limits: unlimited }, { signer: operator })} }
${options.cluster ? clusterConfig(identity, options.cluster, options.routes ?? []) : ""}`;
}

/** A route sees every subject, so it needs a password. It is derived, so that it is the same in each server's config. */
function clusterConfig({ secret }: Identity, listen: string, routes: string[]): string {
  const password = sha256(`NATS route ${secret}`);
  return `cluster {
  name: baton
  listen: ${JSON.stringify(listen)}
  no_advertise: true
  authorization { user: route, password: "${password}" }
  routes: ${JSON.stringify(routes.map((address) => `nats-route://route:${password}@${address}`))}
}
`;
}

export function accountJwt(natsSeeds: NatsSeeds, removedKeys: readonly string[]): Promise<string> {
  const revocations = Object.fromEntries(removedKeys.map((key) => [key, forever]));
  return encodeAccount("baton", natsSeeds.account, { limits: unlimited, revocations }, { signer: natsSeeds.operator });
}

/** It expires, so that a removed node's key need not be revoked for ever. */
export function nodeJwt(natsSeeds: NatsSeeds, nodeId: string, publicKey: string, expiresAtMs: number): Promise<string> {
  const permissions: Partial<User> = {
    pub: { allow: [subjects.allUp(nodeId)] },
    sub: { allow: [subjects.allDown(nodeId)] },
  };
  return encodeUser(nodeId, publicKey, natsSeeds.account, permissions, {
    exp: Math.ceil(expiresAtMs / 1000),
  });
}

export async function coordinatorLogin(natsSeeds: NatsSeeds, account: "system" | "account"): Promise<Authenticator> {
  const seed = createUser().getSeed();
  return jwtAuthenticator(await encodeUser("coordinator", seed, natsSeeds[account]), seed);
}
