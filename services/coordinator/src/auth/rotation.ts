import type { Rotation } from "@baton/protocol";
import { addDataKey, createNatsSeeds, type Identity, randomKey, randomSecret } from "../store/identity.ts";
import { resealColumns } from "../store/keys/sealed-columns.ts";
import type { Store } from "../store/store.ts";

async function withNewSigningKeys(identity: Identity): Promise<Identity> {
  const ca = identity.ca && (await (await import("./certificates.ts")).createCa(identity.id, identity.ca));
  const formerNatsSeeds = identity.formerNatsSeeds ?? identity.natsSeeds;
  return { ...identity, secret: randomSecret(), natsSeeds: createNatsSeeds(), formerNatsSeeds, ca };
}

/** Replaces every key in the identity, and seals stored values again. Packs and NATS are the caller's to see to. */
export async function rotateKeys({ keys, sql }: Store): Promise<Omit<Rotation, "natsNeedsRestart">> {
  const { source } = keys;
  let outcome: Rotation["secretKey"] = "absent";
  await keys.update(async ({ identity, secretKey: before }) => {
    // The file holds both keys until the commit is certain, so that a crash on either side of it locks nobody out.
    source.write?.([randomKey(), ...source.read()]);
    const [secretKey] = source.read();
    if (secretKey) outcome = source.write ? "generated" : secretKey === before ? "kept" : "taken";
    return { identity: await withNewSigningKeys(secretKey ? addDataKey(identity) : identity), secretKey };
  });
  source.write?.(source.read().slice(0, 1));
  await resealColumns(sql, keys);
  return { secretKey: outcome, keyFile: source.write ? source.name : "", replacedCa: keys.identity.ca !== undefined };
}
