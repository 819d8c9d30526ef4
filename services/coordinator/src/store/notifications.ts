import { and, eq, exists, getTableColumns, lte, sql as template } from "drizzle-orm";
import type { Alert } from "../session/alerts.ts";
import { anyOf, db, nowMs, type Params, prepare, type Query, run, type Sql } from "./database/query.ts";
import { recordset } from "./database/recordset.ts";
import { notifications, notifiers } from "./schema-automation.ts";

export type NotifierRow = typeof notifiers.$inferSelect;
export type NotificationRow = typeof notifications.$inferSelect;

/** As a subquery the time is one value, which an index can be searched for. */
const isDue = lte(notifications.dueAtMs, template`(select ${nowMs})`);

export function insertNotifier(sql: Sql, row: typeof notifiers.$inferInsert): Query {
  return run(sql, db.insert(notifiers).values(row));
}

export function listNotifiers(sql: Sql, owner: string): Query<NotifierRow & { unsent: number }> {
  const count = db.$count(notifications, eq(notifications.notifierId, notifiers.id));
  const fields = { ...getTableColumns(notifiers), unsent: template<number>`${count}::int`.as("unsent") };
  return run(sql, db.select(fields).from(notifiers).where(eq(notifiers.owner, owner)).orderBy(notifiers.id));
}

export function deleteNotifier(sql: Sql, id: string): Query {
  return run(sql, db.delete(notifiers).where(eq(notifiers.id, id)));
}

export function noteDelivery(sql: Sql, notifierId: string, problem: string): Query {
  return run(sql, db.update(notifiers).set({ triedAtMs: nowMs, problem }).where(eq(notifiers.id, notifierId)));
}

const insertForOwners = prepare((p: Params<{ json: string; owners: string[] }>) => {
  const { sessionId, alert } = notifications;
  const { relation, given } = recordset(p.json, { sessionId, alert, owner: notifiers.owner });
  // Without the lock, a notifier that is removed meanwhile would fail the whole transaction through its foreign key.
  return template`
    insert into ${notifications} (id, notifier_id, session_id, alert, due_at_ms)
    select gen_random_uuid()::text, ${notifiers.id}, ${given.sessionId}, ${given.alert}, ${nowMs}
    from ${relation} join ${notifiers} on ${notifiers.owner} = ${given.owner}
    where ${anyOf(notifiers.owner, p.owners)}
    for key share of notifiers`;
});

/** Queues each alert for each of its owner's notifiers. */
export function saveAlerts(sql: Sql, alerts: readonly Alert[]): Query[] {
  if (alerts.length === 0) return [];
  const rows = alerts.map((alert) => ({
    owner: alert.owner,
    sessionId: alert.sessionId,
    alert: JSON.stringify(alert),
  }));
  return [insertForOwners(sql, { json: JSON.stringify(rows), owners: rows.map(({ owner }) => owner) })];
}

const withDueWork = prepare(() => {
  const due = db
    .select({ id: notifications.id })
    .from(notifications)
    .where(and(eq(notifications.notifierId, notifiers.id), isDue));
  return db.select().from(notifiers).where(exists(due));
});

export function readNotifiersWithDueWork(sql: Sql): Query<NotifierRow> {
  return withDueWork(sql, {});
}

/** No other coordinator takes these for `leaseMs`. */
export function claimNotifications(
  sql: Sql,
  notifierId: string,
  count: number,
  leaseMs: number,
): Query<NotificationRow> {
  const oldest = db
    .select({ id: notifications.id })
    .from(notifications)
    .where(and(eq(notifications.notifierId, notifierId), isDue))
    .orderBy(notifications.dueAtMs)
    .limit(count)
    .for("update", { skipLocked: true });
  const lease = { dueAtMs: template`${nowMs} + ${leaseMs}` };
  return run(
    sql,
    db
      .update(notifications)
      .set(lease)
      .where(anyOf(notifications.id, template`array${oldest}`))
      .returning(),
  );
}

export function postponeNotification(sql: Sql, id: string, delayMs: number, tries: number): Query {
  const later = { dueAtMs: template`${nowMs} + ${delayMs}`, tries };
  return run(sql, db.update(notifications).set(later).where(eq(notifications.id, id)));
}

export function deleteNotification(sql: Sql, id: string): Query {
  return run(sql, db.delete(notifications).where(eq(notifications.id, id)));
}
