import { and, eq, not } from "drizzle-orm";
import { type Actor, firstUser, isUserName, noSuchUser, type Role } from "../session/access.ts";
import { db, nowMs, type Query, run, type Sql } from "./database/query.ts";
import { users } from "./schema-users.ts";

/** No migration adds this row, since a restore migrates first and then inserts the backup's own. */
export async function ensureFirstUser(sql: Sql): Promise<void> {
  await insertUser(sql, firstUser.userId, firstUser.role);
}

/** The user with all of their role, for work that no token asks for. Undefined once they are removed. */
export async function findActor(sql: Sql, userId: string): Promise<Actor | undefined> {
  const isWanted = and(eq(users.id, userId), not(users.leaving));
  const [user] = await run(sql, db.select().from(users).where(isWanted));
  return user && { userId, role: user.role, userRole: user.role };
}

export async function requireUser(sql: Sql, name: string): Promise<Actor> {
  const user = isUserName(name) ? await findActor(sql, name) : undefined;
  if (user) return user;
  throw noSuchUser(name);
}

export function listUsers(sql: Sql): Query<typeof users.$inferSelect> {
  return run(sql, db.select().from(users).orderBy(users.id));
}

/** False if the name is taken. */
export async function insertUser(sql: Sql, id: string, role: Role): Promise<boolean> {
  return (await run(sql, db.insert(users).values({ id, role, createdAtMs: nowMs }).onConflictDoNothing())).count > 0;
}
