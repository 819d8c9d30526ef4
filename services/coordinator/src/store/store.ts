import { BatonError } from "@baton/protocol";
import { type Connection, connect, type Location } from "./database/connect.ts";
import { describeDatabaseError } from "./database/errors.ts";
import { findSchema, migrate } from "./database/migrate.ts";
import type { Sql } from "./database/query.ts";
import { transaction } from "./database/transaction.ts";
import type { Identity } from "./identity.ts";
import { type KeySource, noKey, type Unlocked, unlockIdentity } from "./keys/envelope.ts";
import { Keyring } from "./keys/keyring.ts";
import { loadIdentity } from "./keys/load.ts";
import { resealColumns } from "./keys/sealed-columns.ts";
import { ensureFirstUser } from "./users.ts";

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
  keys: Keyring;
  disk?: Disk;
  close(): Promise<void>;
}

export type StoreOptions = Location & {
  migrationsDir: string;
  keySource?: KeySource;
  /** Leaves the schema at its version, and fails on a database that is not Baton's. */
  asItIs?: boolean;
  disk?: Disk;
};

async function loadIdentityAsItIs(sql: Sql, source: KeySource): Promise<Unlocked> {
  const schema = await findSchema(sql);
  const [row] = schema ? await sql`select secrets from ${sql(schema)}.identity` : [];
  if (!row) throw new BatonError("not_found", "Baton has never run on this database.");
  return unlockIdentity(row.secrets, source);
}

/** Connects, migrates, and at the first start makes the cluster's identity. A wrong key changes nothing. */
export async function openStore(options: StoreOptions): Promise<Store> {
  const connection = await connect(options);
  const { sql, description } = connection;
  const { keySource = noKey, asItIs, disk } = options;
  try {
    const unlocked = await transaction(connection, async (tx) => {
      if (asItIs) return loadIdentityAsItIs(tx, keySource);
      await migrate(tx, options.migrationsDir);
      await ensureFirstUser(tx);
      return loadIdentity(tx, keySource);
    });
    const keys = new Keyring(connection, keySource, unlocked);
    if (!asItIs) await resealColumns(sql, keys);
    return { ...connection, keys, identity: keys.identity, disk, close: () => sql.end({ timeout: 2 }) };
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
