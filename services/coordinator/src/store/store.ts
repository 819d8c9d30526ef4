import { BatonError } from "@baton/protocol";
import { type Connection, connect, type Location } from "./database/connect.ts";
import { describeDatabaseError } from "./database/errors.ts";
import { findSchema, migrate } from "./database/migrate.ts";
import { db, run, type Sql } from "./database/query.ts";
import { transaction } from "./database/transaction.ts";
import { createIdentity, type Identity } from "./identity.ts";
import { identity } from "./schema.ts";

export { plannerSettings } from "./database/connect.ts";
export { describeDatabaseError, isTransient, isUnstorable } from "./database/errors.ts";
export type { Query, Sql } from "./database/query.ts";
export {
  endStalledTransactions,
  lockPlacement,
  type Pipeline,
  pipelined,
  transaction,
} from "./database/transaction.ts";

/** The disk of an embedded database. */
export interface Disk {
  directory: string;
  /** What new work may still take. At 0, the rest is kept for stopping turns and deleting sessions. */
  spareBytes(): number;
}

export interface Store extends Connection {
  identity: Identity;
  disk?: Disk;
  close(): Promise<void>;
}

export type StoreOptions = Location & {
  migrationsDir: string;
  /** Leaves the schema at its version, and fails on a database that is not Baton's. */
  asItIs?: boolean;
  disk?: Disk;
};

async function migrateAndLoadIdentity(sql: Sql, migrationsDir: string): Promise<Identity> {
  await migrate(sql, migrationsDir);
  const [row] = await run(sql, db.select().from(identity));
  if (row) return row.secrets;
  const secrets = createIdentity();
  await run(sql, db.insert(identity).values({ secrets }));
  return secrets;
}

async function loadIdentityAsItIs(sql: Sql): Promise<Identity> {
  const schema = await findSchema(sql);
  const [row] = schema ? await sql`select secrets from ${sql(schema)}.identity` : [];
  if (!row) throw new BatonError("not_found", "Baton has never run on this database.");
  return row.secrets;
}

/** Connects, migrates, and at the first start makes the cluster's identity. */
export async function openStore(options: StoreOptions): Promise<Store> {
  const connection = await connect(options);
  const { sql, description } = connection;
  try {
    const identity = await transaction(connection, (tx) =>
      options.asItIs ? loadIdentityAsItIs(tx) : migrateAndLoadIdentity(tx, options.migrationsDir),
    );
    return { ...connection, identity, disk: options.disk, close: () => sql.end({ timeout: 2 }) };
  } catch (cause) {
    await sql.end({ timeout: 0 });
    if (cause instanceof BatonError) throw cause;
    const message = `Can't use the database (${description}): ${describeDatabaseError(cause)}.`;
    throw new BatonError("unavailable", message, { cause });
  }
}

export function isDiskFull({ disk }: Store): boolean {
  return disk?.spareBytes() === 0;
}

/** Refuses new work while the disk is full. */
export function requireRoom(store: Store): void {
  if (!isDiskFull(store)) return;
  const cause = `No new work is taken, because the disk of ${store.disk?.directory} is full.`;
  throw new BatonError("unavailable", `${cause} You can still stop turns, delete sessions and take a backup.`);
}
