import { limits } from "@baton/protocol";
import { and, desc, eq, getTableColumns, gt, lt, lte, ne, notInArray, sql as template } from "drizzle-orm";
import { anyOf, db, nowMs, prepare, type Query, run, type Sql } from "./database/query.ts";
import { automations, firings } from "./schema-automation.ts";

export type Automation = typeof automations.$inferSelect;
export type NewAutomation = typeof automations.$inferInsert;
export type FiringRow = Omit<typeof firings.$inferSelect, "body">;
export type NewFiring = Pick<
  typeof firings.$inferInsert,
  "id" | "automationId" | "atMs" | "sessionId" | "event" | "body"
>;

const hourMs = 3_600_000;
const { body: _, ...withoutBody } = getTableColumns(firings);
const rowCount = { count: template<number>`count(*)::int`.as("count") };
const withTime = { ...getTableColumns(automations), nowMs: nowMs.as("nowMs") };

export async function readNowMs(sql: Sql): Promise<number> {
  const [row] = await run(sql, template<{ nowMs: number }[]>`select ${nowMs} as "nowMs"`);
  return row?.nowMs as number;
}

/** Undefined if its owner has one of that kind and name. */
export async function insertAutomation(sql: Sql, row: NewAutomation): Promise<Automation | undefined> {
  return (await run(sql, db.insert(automations).values(row).onConflictDoNothing().returning()))[0];
}

export function listAutomations(
  sql: Sql,
  { kind, owner, name }: Pick<Automation, "kind"> & { owner?: string; name?: string },
): Query<Automation> {
  const matches = and(
    eq(automations.kind, kind),
    owner === undefined ? undefined : eq(automations.owner, owner),
    name === undefined ? undefined : eq(automations.name, name),
  );
  return run(sql, db.select().from(automations).where(matches).orderBy(automations.owner, automations.name));
}

export async function countAutomations(sql: Sql, kind: Automation["kind"], owner: string): Promise<number> {
  const isTheirs = and(eq(automations.owner, owner), eq(automations.kind, kind));
  return (await run(sql, db.select(rowCount).from(automations).where(isTheirs)))[0]?.count ?? 0;
}

export async function readAutomation(sql: Sql, id: string): Promise<Automation | undefined> {
  return (await run(sql, db.select().from(automations).where(eq(automations.id, id))))[0];
}

/** Whoever adds a firing holds this lock. The row comes with the database's time. */
export async function lockAutomation(sql: Sql, id: string): Promise<(Automation & { nowMs: number }) | undefined> {
  return (await run(sql, db.select(withTime).from(automations).where(eq(automations.id, id)).for("update")))[0];
}

export function setNextDue(sql: Sql, id: string, nextAtMs: number | null): Query {
  return run(sql, db.update(automations).set({ nextAtMs }).where(eq(automations.id, id)));
}

export function deleteAutomation(sql: Sql, id: string): Query {
  return run(sql, db.delete(automations).where(eq(automations.id, id)));
}

const dueIds = prepare(() =>
  db
    .select({ id: automations.id })
    .from(automations)
    // As a subquery the time is one value, which the index can be searched for.
    .where(lte(automations.nextAtMs, template`(select ${nowMs})`))
    .orderBy(automations.nextAtMs),
);

export function readDueSchedules(sql: Sql): Query<{ id: string }> {
  return dueIds(sql, {});
}

/** The last `count` of each, the newest first. */
export function readFirings(sql: Sql, automationIds: string[], count: number): Query<FiringRow> {
  const last = db
    .select(withoutBody)
    .from(firings)
    .where(eq(firings.automationId, automations.id))
    .orderBy(desc(firings.atMs))
    .limit(count);
  return run(
    sql,
    template<FiringRow[]>`select last.* from ${automations}, lateral ${last} last
      where ${anyOf(automations.id, automationIds)} order by last.at_ms desc`,
  );
}

export async function readFiring(sql: Sql, id: string): Promise<typeof firings.$inferSelect | undefined> {
  return (await run(sql, db.select().from(firings).where(eq(firings.id, id))))[0];
}

export async function countLastHour(sql: Sql, automationId: string, atMs: number): Promise<number> {
  const isRecent = and(eq(firings.automationId, automationId), gt(firings.atMs, atMs - hourMs));
  const [row] = await run(sql, db.select(rowCount).from(firings).where(isRecent));
  return row?.count ?? 0;
}

/** Adds a pending firing, in place of a failed one with its id, and removes the oldest. */
export async function addFiring(sql: Sql, { kind }: Pick<Automation, "kind">, firing: NewFiring): Promise<void> {
  const isOwn = eq(firings.automationId, firing.automationId);
  const newest = db
    .select({ id: firings.id })
    .from(firings)
    .where(isOwn)
    .orderBy(desc(firings.atMs))
    .limit(limits.automation.keptFirings);
  const isOld = lt(firings.atMs, firing.atMs - (kind === "trigger" ? hourMs : 0));
  const row = { ...firing, state: "pending", problem: "" } as const;
  await sql.batch([
    run(sql, db.insert(firings).values(row).onConflictDoUpdate({ target: firings.id, set: row })),
    run(sql, db.delete(firings).where(and(isOwn, isOld, ne(firings.state, "pending"), notInArray(firings.id, newest)))),
  ]);
}

export function countSkip(sql: Sql, id: string): Query {
  return run(
    sql,
    db
      .update(firings)
      .set({ skipped: template`${firings.skipped} + 1` })
      .where(eq(firings.id, id)),
  );
}

/** Its `count` is 0 if another coordinator was first. A start outranks a failure, since the session exists. */
export function settleFiring(sql: Sql, id: string, problem = ""): Query {
  const state = problem ? "failed" : "started";
  const isOpen = and(eq(firings.id, id), problem ? eq(firings.state, "pending") : undefined);
  return run(sql, db.update(firings).set({ state, problem, body: null }).where(isOpen));
}

export function readPendingFirings(sql: Sql, olderThanMs: number): Query<{ id: string }> {
  const isLeftOver = template`${firings.state} = 'pending' and ${firings.atMs} < ${nowMs} - ${olderThanMs}`;
  return run(sql, db.select({ id: firings.id }).from(firings).where(isLeftOver).orderBy(firings.atMs));
}
