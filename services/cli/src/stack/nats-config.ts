import { batonHome } from "@baton/config";
import { natsServerConfig } from "@baton/coordinator";
import { holdHome, openDatabase } from "./database.ts";
import { createLog } from "./log.ts";

interface NatsConfigFlags {
  databaseUrl?: string;
  listen: string;
  dataDir: string;
}

export async function printNatsConfig({ databaseUrl, listen, dataDir }: NatsConfigFlags): Promise<void> {
  const home = batonHome();
  if (!databaseUrl) await holdHome(home);
  const database = await openDatabase(home, databaseUrl, await createLog());
  try {
    process.stdout.write(await natsServerConfig(database.store, { listen, dataDir }));
  } finally {
    await database.stop();
  }
}
