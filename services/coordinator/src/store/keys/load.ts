import { db, run, type Sql } from "../database/query.ts";
import { addDataKey, createIdentity, randomKey } from "../identity.ts";
import { identity as identityTable } from "../schema.ts";
import { type KeySource, lockIdentity, type Unlocked, unlockIdentity } from "./envelope.ts";
import { nextVersion } from "./keyring.ts";

function firstKey(source: KeySource): string | undefined {
  if (source.read().length === 0) source.write?.([randomKey()]);
  return source.read()[0];
}

/**
 * Makes the cluster's identity at the first start, and encrypts it at the first start that has a secret key. Data keys
 * that the database held unencrypted are then replaced. A restore `keepsDataKey`, since it never commits them so.
 */
export async function loadIdentity(sql: Sql, source: KeySource, { keepsDataKey = false } = {}): Promise<Unlocked> {
  const [row] = await run(sql, db.select().from(identityTable).for("update"));
  const found = row ? unlockIdentity(row.secrets, source) : { identity: createIdentity() };
  const secretKey = found.secretKey ?? firstKey(source);
  if (row && secretKey === found.secretKey) return found;
  const identity = keepsDataKey && found.identity.dataKeys ? found.identity : addDataKey(found.identity);
  const loaded = secretKey ? nextVersion({ identity, secretKey }) : found;
  const secrets = lockIdentity(loaded);
  await run(sql, row ? db.update(identityTable).set({ secrets }) : db.insert(identityTable).values({ secrets }));
  return loaded;
}
