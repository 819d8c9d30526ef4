import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import which from "which";
import { freePort } from "./ports.ts";
import { dockerAnswers, type Server, startLocalServer } from "./server.ts";

const ready = "Server is ready";

export function natsServerPath() {
  return which.sync("nats-server", { path: `${process.env.PATH}${delimiter}/usr/sbin` });
}

/** A real NATS server, with the config that `configFor` writes for its place. A restart loses all its state. */
export async function startNats(
  configFor: (place: { listen: string; dataDir: string }) => string | Promise<string>,
): Promise<Server> {
  const port = await freePort();
  const url = `nats://127.0.0.1:${port}`;
  if (await dockerAnswers()) {
    const { startContainer } = await import("./container.ts");
    const content = await configFor({ listen: "0.0.0.0:4222", dataDir: "/data" });
    const server = await startContainer({
      image: "nats:2.10-alpine",
      args: ["sh", "-c", "rm -rf /data && exec nats-server -c /nats.conf"],
      files: [{ target: "/nats.conf", content }],
      port: { container: 4222, host: port },
      ready: new RegExp(ready),
    });
    return { ...server, url };
  }

  const directory = mkdtempSync(join(tmpdir(), "baton-nats-"));
  const [config, dataDir] = [join(directory, "nats.conf"), join(directory, "data")];
  writeFileSync(config, await configFor({ listen: `127.0.0.1:${port}`, dataDir }));
  const server = await startLocalServer({
    name: "nats",
    command: natsServerPath(),
    args: ["-c", config],
    ready,
    terminateSignal: "SIGINT",
  });
  return {
    ...server,
    url,
    async restart() {
      await server.kill();
      rmSync(dataDir, { recursive: true, force: true });
      await server.restart();
    },
    stop: () => server.stop().then(() => rmSync(directory, { recursive: true, force: true })),
  };
}
