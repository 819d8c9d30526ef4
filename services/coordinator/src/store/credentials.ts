import type { Token_Role } from "@baton/protocol";
import { and, eq, lt, or, sql as template } from "drizzle-orm";
import { type KeyPairPem, randomId, randomSecret, sha256 } from "./identity.ts";
import { credentials } from "./schema.ts";
import { nowMs, type Sql, type Store } from "./store.ts";

export type StoredCredential = typeof credentials.$inferSelect;

export interface Grant {
  kind: StoredCredential["kind"];
  role: Token_Role;
  name?: string;
  tokenId?: string | null;
  uses?: number;
  ttlMs?: number;
}

const databaseNow = template`(extract(epoch from clock_timestamp())::float8 * 1000)`;

/** Only the secret's hash is stored. */
export async function issueCredential({ db }: Store, grant: Grant): Promise<StoredCredential & { secret: string }> {
  const { uses, ttlMs, ...rest } = grant;
  const secret = randomSecret();
  const expiresAtMs = ttlMs === undefined ? null : template`${databaseNow} + ${ttlMs}::float8`;
  await db.delete(credentials).where(lt(credentials.expiresAtMs, databaseNow));
  const rows = await db
    .insert(credentials)
    .values({ ...rest, id: randomId(), hash: sha256(secret), usesLeft: uses, expiresAtMs, createdAtMs: databaseNow })
    .returning();
  return { ...(rows[0] as StoredCredential), secret };
}

export async function findCredential(
  sql: Sql,
  kind: Grant["kind"],
  secret: string,
): Promise<StoredCredential | undefined> {
  const [row] = await sql<StoredCredential[]>`
    select * from credentials
    where hash = ${sha256(secret)} and kind = ${kind} and (expires_at_ms is null or expires_at_ms > ${nowMs(sql)})`;
  return row;
}

export async function spendUse(sql: Sql, kind: Grant["kind"], secret: string): Promise<StoredCredential | undefined> {
  const found = await findCredential(sql, kind, secret);
  if (!found || found.usesLeft === null) return found;
  const spent = await sql`update credentials set uses_left = uses_left - 1 where id = ${found.id} and uses_left > 0`;
  return spent.count === 1 ? found : undefined;
}

export function listTokens({ db }: Store): Promise<StoredCredential[]> {
  return db
    .select()
    .from(credentials)
    .where(or(eq(credentials.kind, "token"), and(eq(credentials.kind, "invite"), eq(credentials.role, "join"))))
    .orderBy(credentials.createdAtMs);
}

/** Takes the links, cookies and invites made with it too. */
export async function revokeToken({ sql }: Store, id: string): Promise<void> {
  await sql`
    with derived as (delete from credentials where token_id = ${id})
    update credentials set kind = 'revoked' where id = ${id}`;
}

export async function revokeCookie({ db }: Store, secret: string): Promise<void> {
  await db.delete(credentials).where(and(eq(credentials.kind, "cookie"), eq(credentials.hash, sha256(secret))));
}

/** Stores `ca` unless another coordinator has been first, and returns the one that counts. */
export async function adoptCa({ sql }: Store, ca: KeyPairPem): Promise<KeyPairPem> {
  const [row] = await sql`
    update identity set secrets = (${JSON.stringify({ ca })}::text::jsonb || secrets::jsonb)::json returning secrets`;
  return row?.secrets.ca;
}

/** Does nothing if the secret is in use, or ever was. */
export async function seedCredential(
  { db }: Store,
  grant: Pick<Grant, "kind" | "role" | "name">,
  secret: string,
): Promise<void> {
  await db
    .insert(credentials)
    .values({ ...grant, id: randomId(), hash: sha256(secret), createdAtMs: databaseNow })
    .onConflictDoNothing();
}

export async function findKnownHashes(sql: Sql, hashes: string[]): Promise<string[]> {
  const rows = await sql`
    select hash from credentials where hash = any(${hashes}::text[]) and kind <> 'revoked'
    union all select hash from nodes where hash = any(${hashes}::text[])`;
  return rows.map((row) => row.hash);
}
