import { duplexPair } from "node:stream";
import { openStore, type Store } from "@baton/coordinator";
import { plannerSettings } from "@baton/coordinator/planner";
import type { Clock } from "@baton/runtime";
import { PGlite } from "@electric-sql/pglite";
import { SessionServer } from "../../services/cli/src/stack/postgres/server.ts";
import { migrationsDir } from "./machines.ts";

/** The real store on a database in this process, whose time is the clock's. Coordinators may share it. */
export async function openMemoryStore(clock: Pick<Clock, "now">): Promise<Store> {
  const settings = Object.entries(plannerSettings).flatMap((setting) => ["-c", setting.join("=")]);
  const db = await PGlite.create({ startParams: [...PGlite.defaultStartParams, ...settings] });
  const server = new SessionServer({
    isInTransaction: () => db.isInTransaction(),
    // PGlite reads the time from `Date.now`, and has run the statement when this call returns.
    execProtocolRawStream(message, options) {
      const { now } = Date;
      Date.now = () => clock.now();
      try {
        return db.execProtocolRawStream(message, options);
      } finally {
        Date.now = now;
      }
    },
  });
  const store = await openStore({
    migrationsDir,
    openStream() {
      const [client, served] = duplexPair();
      server.accept(served.once("end", () => served.end()));
      return client;
    },
  });
  return { ...store, close: () => store.close().finally(() => db.close()) };
}
