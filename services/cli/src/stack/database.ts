import { join } from "node:path";
import type { Store } from "@baton/coordinator";
import type { Logger } from "pino";
import { holdLock } from "./lock.ts";
import { distPath, privateDirectory } from "./paths.ts";
import { startEmbeddedPostgres } from "./postgres/embedded.ts";
import { Reserve } from "./postgres/reserve.ts";
import { keySourceFor } from "./secret-key.ts";

export interface Database {
  store: Store;
  /** For people; holds no password. */
  description: string;
  stop(): Promise<void>;
}

/** One process at a time may run a home's coordinator or open its embedded database. */
export function holdHome(home: string): Promise<void> {
  new Reserve(join(home, "data")).makeRoomToStart();
  return holdLock(
    join(privateDirectory(home, "run"), "up.lock"),
    (pid) => `Baton already runs in ${home} (process ${pid}). Stop it first, or set BATON_HOME to another directory.`,
  );
}

/** The Postgres at `url`, or else the embedded one, for which the caller must hold the home. */
export async function openDatabase(
  home: string,
  url: string | undefined,
  log: Logger,
  { asItIs = false } = {},
): Promise<Database> {
  const options = { migrationsDir: distPath("migrations"), keySource: keySourceFor(home, url), asItIs };
  // The coordinator's code takes as long to load as the database takes to start, so the two are done together.
  const [embedded, { openStore }] = await Promise.all([
    url ? undefined : startEmbeddedPostgres(home, log),
    import("@baton/coordinator"),
  ]);
  if (!embedded) {
    const store = await openStore({ ...options, url: url as string });
    return { store, description: store.description, stop: () => store.close() };
  }
  const { socketPath, disk } = embedded;
  const store = await openStore({ ...options, socketPath, disk }).catch(async (error) => {
    await embedded.stop();
    throw error;
  });
  return { store, description: `embedded, in ${embedded.directory}`, stop: () => store.close().finally(embedded.stop) };
}
