// What becomes of each thing that a user owns. A name can be given again, so nothing may be left under it.

import { and, arrayContains, eq, exists, inArray, isNotNull, isNull, or, sql as template } from "drizzle-orm";
import type { Actor } from "../session/access.ts";
import type { AuditEntry } from "../session/audit.ts";
import { writeAudit } from "./audit.ts";
import { nextEpoch } from "./channels.ts";
import { revokeAllOf } from "./credentials.ts";
import { db, type Query, run, type Sql } from "./database/query.ts";
import { randomSecret } from "./identity.ts";
import { nodes, pastUsage, rules, sessions } from "./schema.ts";
import { automations, firings } from "./schema-automation.ts";
import { spending } from "./schema-budgets.ts";
import { channelChats, channelCodes, channelInbox, channelOutbox, channels } from "./schema-channels.ts";
import { packs } from "./schema-files.ts";
import { secrets } from "./schema-secrets.ts";
import { users } from "./schema-users.ts";
import { deleteSecretsOf } from "./secrets.ts";
import type { Store } from "./store.ts";

/** Ends every way to act as the user. The new epoch makes a channel's runner drop their chats. */
export function endAccess(sql: Sql, userId: string): Query[] {
  const isTheirChat = eq(channelChats.userId, userId);
  const paired = db.select({ id: channelChats.channelId }).from(channelChats).where(isTheirChat);
  return [
    run(sql, db.delete(channelCodes).where(eq(channelCodes.userId, userId))),
    run(sql, db.update(channels).set({ epoch: nextEpoch }).where(inArray(channels.id, paired))),
    ...[channelInbox, channelOutbox].map((table) => {
      const isOfChat = and(isTheirChat, eq(channelChats.channelId, table.channelId), eq(channelChats.id, table.chatId));
      return run(sql, db.delete(table).where(exists(db.select().from(channelChats).where(isOfChat))));
    }),
    run(sql, db.delete(channelChats).where(isTheirChat)),
    // Last, because a runner locks its channel and then the user.
    ...revokeAllOf(sql, userId),
  ];
}

/** False if there is no such user. */
export async function markLeaving(sql: Sql, userId: string): Promise<boolean> {
  const mark = run(sql, db.update(users).set({ leaving: true }).where(eq(users.id, userId)));
  return (await sql.batch([...endAccess(sql, userId), mark])).at(-1)?.count === 1;
}

/** The listed sessions that the user owns or has a share of. */
export async function readSessionsNaming(sql: Sql, userId: string): Promise<string[]> {
  const isShared = and(isNotNull(sessions.sharedWith), arrayContains(sessions.sharedWith, [userId]));
  const namesUser = and(isNull(sessions.parentId), or(eq(sessions.owner, userId), isShared));
  return (await run(sql, db.select({ id: sessions.id }).from(sessions).where(namesUser))).map(({ id }) => id);
}

/** None may start work in the heir's name unasked: a schedule is paused, and a trigger gets a secret that nobody knows. */
function handOverAutomations(sql: Sql, userId: string, heir: Actor, secret: string): Query[] {
  const { id, owner, kind, name } = automations;
  const theirs = db.select({ id }).from(automations).where(eq(owner, userId));
  const isTaken = template`exists (select from ${automations} heirs
    where heirs.owner = ${heir.userId} and heirs.kind = ${kind} and heirs.name = ${name})`;
  const handed = {
    owner: heir.userId,
    name: template`case when ${isTaken} then left(${name}, 50) || '-' || left(${id}, 6) else ${name} end`,
    nextAtMs: null,
    secret,
  };
  return [
    run(sql, db.delete(firings).where(and(eq(firings.state, "pending"), inArray(firings.automationId, theirs)))),
    run(sql, db.update(automations).set(handed).where(eq(owner, userId))),
  ];
}

/** Comes after the sessions are handed over. What serves the whole cluster goes to the operator in `entry`. */
export async function finishRemoval(
  { sql, keys }: Store,
  userId: string,
  heir: Actor,
  entry: AuditEntry,
): Promise<void> {
  const operator = { owner: entry.userId };
  // No user can have this name. Sessions go on reading such packs through their grants.
  const former = { owner: `${userId} (removed)` };
  await sql.batch([
    run(sql, db.update(nodes).set(operator).where(eq(nodes.owner, userId))),
    run(sql, db.update(channels).set(operator).where(eq(channels.owner, userId))),
    run(sql, db.update(packs).set(former).where(eq(packs.owner, userId))),
    run(sql, db.update(pastUsage).set(former).where(eq(pastUsage.owner, userId))),
    run(sql, db.delete(spending).where(eq(spending.owner, former.owner))),
    run(sql, db.update(spending).set(former).where(eq(spending.owner, userId))),
    // Other users' sessions may count on a shared secret.
    run(
      sql,
      db
        .update(secrets)
        .set(former)
        .where(and(eq(secrets.owner, userId), eq(secrets.shared, true))),
    ),
    deleteSecretsOf(sql, userId),
    ...handOverAutomations(sql, userId, heir, keys.seal(randomSecret())),
    run(sql, db.delete(rules).where(eq(rules.userId, userId))),
    // Their notifiers go with the row.
    run(sql, db.delete(users).where(eq(users.id, userId))),
    writeAudit(sql, entry),
  ]);
}
