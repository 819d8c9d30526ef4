import type { Token_Role } from "@baton/protocol";
import { and, eq, gt, isNull, lt, ne, or, sql as template } from "drizzle-orm";
import { anyOf, db, nowMs, type Params, prepare, run, type Sql } from "./database/query.ts";
import { randomId, randomSecret, sha256 } from "./identity.ts";
import { credentials, nodes } from "./schema.ts";
import type { Store } from "./store.ts";

export type StoredCredential = typeof credentials.$inferSelect;

export interface Grant {
  kind: StoredCredential["kind"];
  role: Token_Role;
  userId: string;
  name?: string;
  tokenId?: string | null;
  uses?: number;
  ttlMs?: number;
}

/** Only the secret's hash is stored. */
export async function issueCredential({ sql }: Store, grant: Grant): Promise<StoredCredential & { secret: string }> {
  const { uses, ttlMs, ...rest } = grant;
  const secret = randomSecret();
  const expiresAtMs = ttlMs === undefined ? null : template`${nowMs} + ${ttlMs}`;
  const row = { ...rest, id: randomId(), hash: sha256(secret), usesLeft: uses, expiresAtMs, createdAtMs: nowMs };
  await run(sql, db.delete(credentials).where(lt(credentials.expiresAtMs, nowMs)));
  const [stored] = await run(sql, db.insert(credentials).values(row).returning());
  return { ...(stored as StoredCredential), secret };
}

const unexpired = prepare((p: Params<{ kind: Grant["kind"]; hash: string }>) =>
  db
    .select()
    .from(credentials)
    .where(
      and(
        eq(credentials.hash, p.hash),
        eq(credentials.kind, p.kind),
        or(isNull(credentials.expiresAtMs), gt(credentials.expiresAtMs, nowMs)),
      ),
    ),
);

export async function findCredential(
  sql: Sql,
  kind: Grant["kind"],
  secret: string,
): Promise<StoredCredential | undefined> {
  const [row] = await unexpired(sql, { kind, hash: sha256(secret) });
  return row;
}

export async function spendUse(sql: Sql, kind: Grant["kind"], secret: string): Promise<StoredCredential | undefined> {
  const found = await findCredential(sql, kind, secret);
  if (!found || found.usesLeft === null) return found;
  const spent = await run(
    sql,
    db
      .update(credentials)
      .set({ usesLeft: template`${credentials.usesLeft} - 1` })
      .where(and(eq(credentials.id, found.id), gt(credentials.usesLeft, 0))),
  );
  return spent.count === 1 ? found : undefined;
}

export function listTokens({ sql }: Store): Promise<StoredCredential[]> {
  const isToken = or(eq(credentials.kind, "token"), and(eq(credentials.kind, "invite"), eq(credentials.role, "join")));
  return run(sql, db.select().from(credentials).where(isToken).orderBy(credentials.createdAtMs));
}

/** Also deletes the links, cookies and invites made with it. */
export async function revokeToken({ sql }: Store, id: string): Promise<void> {
  await sql.batch([
    run(sql, db.delete(credentials).where(eq(credentials.tokenId, id))),
    run(sql, db.update(credentials).set({ kind: "revoked" }).where(eq(credentials.id, id))),
  ]);
}

export async function revokeCookie({ sql }: Store, secret: string): Promise<void> {
  await run(
    sql,
    db.delete(credentials).where(and(eq(credentials.kind, "cookie"), eq(credentials.hash, sha256(secret)))),
  );
}

/** Does nothing if the secret is in use, or ever was. */
export async function seedCredential(
  { sql }: Store,
  grant: Pick<Grant, "kind" | "role" | "name" | "userId">,
  secret: string,
): Promise<void> {
  const row = { ...grant, id: randomId(), hash: sha256(secret), createdAtMs: nowMs };
  await run(sql, db.insert(credentials).values(row).onConflictDoNothing());
}

export async function findKnownHashes(sql: Sql, hashes: string[]): Promise<string[]> {
  const rows = await run(
    sql,
    db
      .select({ hash: credentials.hash })
      .from(credentials)
      .where(and(anyOf(credentials.hash, hashes), ne(credentials.kind, "revoked")))
      .unionAll(db.select({ hash: nodes.hash }).from(nodes).where(anyOf(nodes.hash, hashes))),
  );
  return rows.map((row) => row.hash);
}
