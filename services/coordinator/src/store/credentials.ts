import type { Token_Role } from "@baton/protocol";
import { and, eq, gt, isNull, lt, ne, or, sql as template } from "drizzle-orm";
import type { AuditEntry } from "../session/audit.ts";
import { writeAudit } from "./audit.ts";
import { anyOf, db, nowMs, type Params, prepare, type Query, run, type Sql } from "./database/query.ts";
import { randomId, randomSecret, sha256 } from "./identity.ts";
import { credentials, nodes } from "./schema.ts";
import { users } from "./schema-users.ts";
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
  /** The token that asked for it, which it can't outlast. By default `tokenId`. */
  issuerId?: string;
}

/** Orders the making of a user's credentials against their revocation, so that none slips past it. */
function lockUser(sql: Sql, userId: string, strength: "share" | "no key update"): Query {
  return run(sql, db.select().from(users).where(eq(users.id, userId)).for(strength).getSQL());
}

/** Only the secret's hash is stored. */
export async function issueCredential(
  { sql }: { sql: Sql },
  grant: Grant,
): Promise<StoredCredential & { secret: string }> {
  const { uses, ttlMs, issuerId = grant.tokenId, ...rest } = grant;
  const secret = randomSecret();
  const issuer = db
    .select({ expiresAtMs: credentials.expiresAtMs })
    .from(credentials)
    .where(and(eq(credentials.id, issuerId ?? ""), ne(credentials.kind, "revoked")));
  const expiresAtMs = template`least(${nowMs} + ${ttlMs ?? null}::float8, ${issuer})`;
  // The request may have been let in just before its token was revoked.
  const kind = issuerId ? template`case when exists ${issuer} then ${grant.kind} else 'revoked' end` : grant.kind;
  const row = { ...rest, kind, id: randomId(), hash: sha256(secret), usesLeft: uses, expiresAtMs, createdAtMs: nowMs };
  const [, , [stored]] = await sql.batch([
    lockUser(sql, grant.userId, "share"),
    run(sql, db.delete(credentials).where(lt(credentials.expiresAtMs, nowMs))),
    run(sql, db.insert(credentials).values(row).returning()),
  ]);
  return { ...(stored as StoredCredential), secret };
}

const isUnexpired = or(isNull(credentials.expiresAtMs), gt(credentials.expiresAtMs, nowMs));

const unexpired = prepare((p: Params<{ kinds: Grant["kind"][]; hash: string }>) =>
  db
    .select()
    .from(credentials)
    .where(and(eq(credentials.hash, p.hash), anyOf(credentials.kind, p.kinds), isUnexpired)),
);

export async function findCredential(
  sql: Sql,
  kind: Grant["kind"] | Grant["kind"][],
  secret: string,
): Promise<StoredCredential | undefined> {
  const [row] = await unexpired(sql, { kinds: [kind].flat(), hash: sha256(secret) });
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
  return run(sql, db.select().from(credentials).where(and(isToken, isUnexpired)).orderBy(credentials.createdAtMs));
}

/** Also deletes the links, cookies and invites made with it. */
export async function revokeToken({ sql }: Store, { id, userId }: StoredCredential, entry: AuditEntry): Promise<void> {
  await sql.batch([
    lockUser(sql, userId, "no key update"),
    writeAudit(sql, entry),
    run(sql, db.delete(credentials).where(eq(credentials.tokenId, id))),
    run(sql, db.update(credentials).set({ kind: "revoked" }).where(eq(credentials.id, id))),
  ]);
}

/** Every token, invite, link and cookie of the user's. */
export function revokeAllOf(sql: Sql, userId: string): Query[] {
  const revoke = db.update(credentials).set({ kind: "revoked" }).where(eq(credentials.userId, userId));
  return [lockUser(sql, userId, "no key update"), run(sql, revoke)];
}

export function revokeChatLogins(sql: Sql, channelId: string): Query {
  return run(sql, db.delete(credentials).where(and(eq(credentials.kind, "chat"), eq(credentials.name, channelId))));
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
