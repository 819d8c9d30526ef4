import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { natsServerConfig, type Store } from "@baton/coordinator";
import getPort, { portNumbers } from "get-port";
import type { Logger } from "pino";
import { privateDirectory } from "../paths.ts";
import { type Supervised, supervise } from "../supervise.ts";
import { findNatsServer } from "./binary.ts";

/** Below the ports that outgoing connections take, so that it is still free when the server restarts. */
function pickPort(): Promise<number> {
  const first = 20_000 + Math.floor(Math.random() * 12_000);
  return getPort({ host: "127.0.0.1", port: portNumbers(first, first + 100) });
}

export interface Nats {
  url: string;
  /** Starts it again at the same address, trusting the cluster's present keys. */
  restart?(): Promise<void>;
  stop?(): Promise<void>;
}

export async function startEmbeddedNats(home: string, store: Store, log: Logger): Promise<Nats> {
  const binary = await findNatsServer(log);
  const listen = `127.0.0.1:${await pickPort()}`;
  const run = privateDirectory(home, "run");
  const [configPath, dataDir] = [join(run, "nats.conf"), join(run, "nats")];
  const command = [binary, "--config", configPath];
  // One thread forwards more than a coordinator can take. More would only spin, on the cores that the rest needs.
  const env = { GOMAXPROCS: "1", ...process.env };
  async function start(): Promise<Supervised> {
    // NATS's stored accounts are discarded, since they come from the database and that may have changed.
    rmSync(dataDir, { recursive: true, force: true });
    writeFileSync(configPath, await natsServerConfig(store, { listen, dataDir }), { mode: 0o600 });
    return supervise({ part: "nats", command, env, ready: /Server is ready$/, stopMs: 2000 }, log);
  }
  let server = await start();
  return {
    url: `nats://${listen}`,
    async restart(): Promise<void> {
      await server.stop();
      server = await start();
    },
    stop: () => server.stop(),
  };
}
