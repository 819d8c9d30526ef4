import type { Authenticator } from "@nats-io/transport-node";
import type { NatsSeeds } from "../store/identity.ts";
import type { Keyring } from "../store/keys/keyring.ts";
import { coordinatorLogin } from "./nats-trust.ts";

interface Login {
  seeds: NatsSeeds;
  system: Authenticator;
  account: Authenticator;
}

async function loginWith(seeds: NatsSeeds): Promise<Login> {
  return { seeds, system: await coordinatorLogin(seeds, "system"), account: await coordinatorLogin(seeds, "account") };
}

/**
 * A coordinator's logins to NATS. After a rotation NATS trusts the former keys until it is restarted with its new config,
 * which may be at any time. So each attempt of the system connection tries the next keys, and all else uses those that
 * it last tried.
 */
export class NatsLogins {
  readonly #keys: Keyring;
  #candidates: Login[] = [];
  #attempts = 0;
  #tried?: Login;

  constructor(keys: Keyring) {
    this.#keys = keys;
  }

  /** Call it first, and whenever the keys have changed. Resolves to how many there are to try. */
  async load(): Promise<number> {
    const { natsSeeds, formerNatsSeeds } = this.#keys.identity;
    this.#candidates = await Promise.all([natsSeeds, formerNatsSeeds ?? []].flat().map(loginWith));
    this.#attempts = 0;
    return this.#candidates.length;
  }

  readonly system: Authenticator = (nonce) => {
    this.#tried = this.#candidates[this.#attempts++ % this.#candidates.length];
    return this.#tried?.system(nonce);
  };

  readonly account: Authenticator = (nonce) => this.#tried?.account(nonce);

  /** While the system connection is up, these are the keys that NATS trusts. */
  get seeds(): NatsSeeds {
    return this.#tried?.seeds ?? this.#keys.identity.natsSeeds;
  }

  /** Call it once NATS has accepted `seeds`. If they are the current ones, the former are deleted. */
  async accepted({ operator }: NatsSeeds): Promise<void> {
    const isCurrent = ({ natsSeeds }: { natsSeeds: NatsSeeds }): boolean => natsSeeds.operator === operator;
    if (!this.#keys.identity.formerNatsSeeds || !isCurrent(this.#keys.identity)) return;
    await this.#keys.update((now) =>
      isCurrent(now.identity) ? { ...now, identity: { ...now.identity, formerNatsSeeds: undefined } } : now,
    );
  }
}
