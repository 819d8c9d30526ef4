import type { Secret, SecretValues_Value, SetSecretRequest } from "@baton/protocol";
import { and, eq, or, type SQL, sql as template } from "drizzle-orm";
import { anyOf, db, nowMs, type Query, run, type Sql } from "./database/query.ts";
import { secrets } from "./schema-secrets.ts";
import type { Store } from "./store.ts";

const { owner, name, shared, unmasked, updatedAtMs } = secrets;
const described = { name, owner, shared, unmasked, updatedAtMs };

const isUsableBy = (userId: string): SQL | undefined => or(eq(owner, userId), template`${shared}`);
/** Among secrets of one name, the user's own comes first. */
const ownFirst = (userId: string): SQL => template`${owner} <> ${userId}`;

export function listSecrets(sql: Sql, userId: string): Query<Secret> {
  return run(sql, db.select(described).from(secrets).where(isUsableBy(userId)).orderBy(name, ownFirst(userId)));
}

export async function saveSecret({ sql, keys }: Store, userId: string, request: SetSecretRequest): Promise<Secret> {
  const set = {
    value: keys.seal(request.value),
    shared: request.shared,
    unmasked: request.unmasked,
    updatedAtMs: nowMs,
  };
  const insert = db
    .insert(secrets)
    .values({ ...set, owner: userId, name: request.name, shared: request.shared ?? false });
  const [saved] = await run(sql, insert.onConflictDoUpdate({ target: [owner, name], set }).returning(described));
  return saved as Secret;
}

export function deleteSecret(sql: Sql, secret: Pick<Secret, "owner" | "name">): Query {
  return run(sql, db.delete(secrets).where(and(eq(owner, secret.owner), eq(name, secret.name))));
}

export function deleteSecretsOf(sql: Sql, userId: string): Query {
  return run(sql, db.delete(secrets).where(eq(owner, userId)));
}

export async function hasSecrets(sql: Sql): Promise<boolean> {
  return (await run(sql, db.select({ name }).from(secrets).limit(1))).length > 0;
}

/** What these names mean in the user's sessions. */
export async function openSecrets(
  { sql, keys }: Store,
  userId: string,
  names: readonly string[],
): Promise<(SecretValues_Value & { owner: string })[]> {
  const wanted = db
    .selectDistinctOn([name], { name, owner, unmasked, value: secrets.value })
    .from(secrets)
    .where(and(isUsableBy(userId), anyOf(name, names)))
    .orderBy(name, ownFirst(userId));
  return Promise.all((await run(sql, wanted)).map(async (row) => ({ ...row, value: await keys.open(row.value) })));
}
