import { writeFileSync } from "node:fs";
import { batonHome } from "@baton/config";
import { natsServerConfig } from "@baton/coordinator";
import { BatonError } from "@baton/protocol";
import { holdHome, openDatabase } from "./database.ts";
import { createLog } from "./log.ts";

interface NatsConfigFlags {
  databaseUrl?: string;
  listen: string;
  dataDir: string;
  output?: string;
  cluster?: string;
  route?: string[];
}

export async function printNatsConfig({
  databaseUrl,
  listen,
  dataDir,
  cluster,
  route,
  output,
}: NatsConfigFlags): Promise<void> {
  if (!cluster !== !route) throw new BatonError("invalid", "Pass --cluster and --route together.");
  const wrong = [cluster ?? [], route ?? []].flat().find((address) => !/^(\[[\da-f:]+\]|[\w.-]+):\d+$/i.test(address));
  if (wrong)
    throw new BatonError("invalid", `--cluster and --route take HOST:PORT, such as 10.0.0.1:6222, not "${wrong}".`);
  const home = batonHome();
  if (!databaseUrl) await holdHome(home);
  const database = await openDatabase(home, databaseUrl, await createLog());
  try {
    const config = await natsServerConfig(database.store, { listen, dataDir, cluster, routes: route });
    if (output) writeFileSync(output, config, { mode: 0o600 });
    else process.stdout.write(config);
  } finally {
    await database.stop();
  }
}
