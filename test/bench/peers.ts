import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { request } from "undici";
import { cleanEnv } from "../support/baton.ts";
import { eventually } from "../support/eventually.ts";
import { Running } from "../support/processes.ts";
import { freePort } from "../support/servers/ports.ts";
import { startPostgres } from "../support/servers/postgres.ts";
import { startProxy } from "../support/servers/proxy.ts";
import type { BenchModel } from "./model.ts";
import type { System } from "./system.ts";

export const peersDir = join(import.meta.dirname, "peers");

/** What calls the model: the vendor's package, as a peer's users would, or Baton's own client. */
export type ModelClient = "openai" | "baton";

async function post(url: string, json: unknown) {
  const { statusCode, body } = await request(url, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify(json),
  });
  if (statusCode >= 300) throw new Error(`${url} answered ${statusCode}: ${await body.text()}`);
  return body.json() as Promise<string>;
}

async function startWorker(
  script: string,
  model: BenchModel,
  client: ModelClient,
  dir: string,
  more: NodeJS.ProcessEnv,
) {
  const port = await freePort();
  const env = {
    ...cleanEnv(),
    NODE_ENV: "production",
    PORT: `${port}`,
    MODEL_URL: model.baseUrl,
    MODEL_CLIENT: client,
    WORK_DIR: dir,
    ...more,
  };
  const running = new Running(script, process.execPath, [join(peersDir, script)], { env });
  await running.waitFor("serving");
  return { running, url: `http://127.0.0.1:${port}` };
}

const scratchDirectory = () => mkdtempSync(join(tmpdir(), "baton-bench-"));

/** DBOS and LangGraph are libraries in the worker, over Postgres. Neither resumes a killed worker's turn by itself. */
async function startOnPostgres(name: string, model: BenchModel, client: ModelClient): Promise<System> {
  const dir = scratchDirectory();
  const postgres = await startPostgres();
  const { running, url } = await startWorker(`${name.toLowerCase()}.js`, model, client, dir, {
    DATABASE_URL: postgres.url,
  });
  return {
    name,
    processes: { worker: running.pid, postgres: postgres.pid?.() as number },
    turn: (prompt) => post(url, prompt),
    async stop() {
      await running.dispose();
      await postgres.stop();
      rmSync(dir, { recursive: true });
    },
  };
}

async function startRestate(model: BenchModel, client: ModelClient): Promise<System> {
  const dir = scratchDirectory();
  const [ingress, admin, fabric] = [await freePort(), await freePort(), await freePort()];
  const binary = join(
    peersDir,
    `node_modules/@restatedev/restate-server-${process.platform}-${process.arch}/bin/restate-server`,
  );
  const flags = [
    "--base-dir",
    join(dir, "data"),
    "--listen-mode",
    "tcp",
    "--bind-ip",
    "127.0.0.1",
    "--bind-port",
    `${fabric}`,
  ];
  const server = new Running(
    "restate",
    binary,
    [...flags, "--advertised-host", "127.0.0.1", "--log-filter", "warn", "--no-logo"],
    {
      env: {
        ...cleanEnv(),
        DO_NOT_TRACK: "1",
        RESTATE_DISABLE_TELEMETRY: "true",
        RESTATE_INGRESS__BIND_PORT: `${ingress}`,
        RESTATE_ADMIN__BIND_PORT: `${admin}`,
      },
    },
  );
  const cleanups: (() => unknown)[] = [() => server.dispose()];
  async function workerFor(service: string) {
    const worker = await startWorker("restate.js", model, client, dir, { SERVICE: service, RESTATE_LOGGING: "WARN" });
    cleanups.push(() => worker.running.dispose());
    return worker;
  }
  const register = (uri: string) => eventually(() => post(`http://127.0.0.1:${admin}/deployments`, { uri }));
  const turn = (service: string, prompt: string) => post(`http://127.0.0.1:${ingress}/${service}/turn`, prompt);

  const worker = await workerFor("agent");
  await register(worker.url);
  let doomed = 0;
  return {
    name: "Restate",
    processes: { worker: worker.running.pid, server: server.pid },
    turn: (prompt) => turn("agent", prompt),
    // Restate knows a deployment by one address, so its two workers stand behind a proxy.
    async startDoomedTurn(prompt) {
      const service = `doomed${++doomed}`;
      const [first, spare] = await Promise.all([workerFor(service), workerFor(service)]);
      const proxy = await startProxy([first.url, spare.url]);
      cleanups.push(() => proxy.stop());
      await register(proxy.url);
      return {
        finished: turn(service, prompt).finally(() => spare.running.dispose()),
        kill: () => first.running.signal("SIGKILL"),
      };
    },
    async stop() {
      for (const cleanup of cleanups.reverse()) await cleanup();
      rmSync(dir, { recursive: true });
    },
  };
}

export const peers = {
  Restate: startRestate,
  DBOS: (model: BenchModel, client: ModelClient) => startOnPostgres("DBOS", model, client),
  LangGraph: (model: BenchModel, client: ModelClient) => startOnPostgres("LangGraph", model, client),
};
