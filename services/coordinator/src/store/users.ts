import { and, eq, not } from "drizzle-orm";
import { type Actor, firstUser } from "../session/access.ts";
import { db, nowMs, run, type Sql } from "./database/query.ts";
import { users } from "./schema-users.ts";

/** No migration adds this row, since a restore migrates first and then inserts the backup's own. */
export async function ensureFirstUser(sql: Sql): Promise<void> {
  const row = { id: firstUser.userId, role: firstUser.role, createdAtMs: nowMs };
  await run(sql, db.insert(users).values(row).onConflictDoNothing());
}

/** The user with all of their role, for work that no token asks for. Undefined once they are removed. */
export async function findActor(sql: Sql, userId: string): Promise<Actor | undefined> {
  const isWanted = and(eq(users.id, userId), not(users.leaving));
  const [user] = await run(sql, db.select().from(users).where(isWanted));
  return user && { userId, role: user.role, userRole: user.role };
}
