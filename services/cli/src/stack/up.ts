import { hostname } from "node:os";
import { batonHome, type Config, loadConfig, noModelAdvice } from "@baton/config";
import { splitModelName, version } from "@baton/protocol";
import { holdsSecret } from "../flags.ts";
import { holdHome, openDatabase } from "./database.ts";
import { type EntranceFlags, readEntrance, readSeeds } from "./entrance.ts";
import { checkListener } from "./listener.ts";
import { startLocalNode } from "./local-node.ts";
import { createLog } from "./log.ts";
import type { Nats } from "./nats/embedded.ts";
import { checkRoots, lastUpFile, type NodeFlags, toArguments } from "./node-flags.ts";
import { distPath } from "./paths.ts";
import { stopRequested } from "./signals.ts";

interface UpFlags extends NodeFlags, EntranceFlags {
  port: number;
  listen: string;
  databaseUrl?: string;
  natsUrl?: string;
  node: boolean;
  loginLink: boolean;
}

function describeModel(home: string, { model, providers }: Config): string {
  return model && providers[splitModelName(model).provider] ? model : noModelAdvice(home, model);
}

/** Runs until it is told to stop. If it fails instead, its children end with the process. */
export async function up(flags: UpFlags): Promise<void> {
  if (process.argv.some(holdsSecret)) process.title = "baton up";
  const home = batonHome();
  await holdHome(home);
  const config = loadConfig(home);
  const entrance = { ...readEntrance(flags), seeds: readSeeds(process.env) };
  const { port, listen: host } = flags;
  checkRoots(flags);
  await checkListener(host, port);

  const log = await createLog();
  // These are loaded while the database starts.
  const [
    database,
    { startCoordinator },
    { startEmbeddedNats },
    { readLogin, saveLogin },
    { readEnrolment },
    { superviseChannels },
  ] = await Promise.all([
    openDatabase(home, flags.databaseUrl, log),
    import("@baton/coordinator"),
    import("./nats/embedded.ts"),
    import("@baton/client"),
    import("@baton/executor/enrolment"),
    import("./channels.ts"),
  ]);
  const { store } = database;
  const nats: Nats = flags.natsUrl ? { url: flags.natsUrl } : await startEmbeddedNats(home, store, log);
  const natsUrls = nats.url.split(",");
  const webDir = distPath("web");
  const coordinator = await startCoordinator({
    store,
    natsUrls,
    config,
    home,
    host,
    port,
    ...entrance,
    webDir,
    restartNats: nats.restart,
    soleHost: flags.natsUrl && flags.databaseUrl ? undefined : hostname(),
    log,
  });
  lastUpFile(home).write({
    nodeArguments: flags.node ? toArguments(flags) : ["--no-node"],
    hasExternalDatabase: Boolean(flags.databaseUrl),
  });
  saveLogin(home, await coordinator.ensureToken(hostname(), readLogin(home)));
  if (flags.node && !readEnrolment(home)) await coordinator.freeRestoredName(flags.name ?? hostname());
  const node = flags.node
    ? await startLocalNode({
        flags,
        invite: await coordinator.invite(),
        url: coordinator.localUrl,
        natsUrl: nats.url,
        log,
      })
    : undefined;

  const channels = superviseChannels(readLogin(home) as string, log);
  const loginLink = flags.loginLink ? await coordinator.loginLink() : "baton open";
  const stopping = stopRequested();
  console.log(`
Baton ${version} is running at ${coordinator.url}

  Database  ${database.description}
  NATS      ${nats.stop ? "embedded, at " : ""}${nats.url}
  Node      ${node?.name ?? "none here"}
  Model     ${describeModel(home, config)}

Open the web UI:  ${loginLink}
Chat:             baton
Add a machine:    baton node invite

Press Ctrl-C to stop.`);

  await stopping;
  await node?.stop();
  await channels.stop();
  await coordinator.close();
  await Promise.all([nats.stop?.(), database.stop()]);
  process.exit();
}
