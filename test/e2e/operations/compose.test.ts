import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { projectRoot, runBaton } from "../../support/baton.ts";
import { useMachines } from "../../support/machines.ts";
import { Running } from "../../support/processes.ts";
import { natsServerPath } from "../../support/servers/nats.ts";
import { freePort } from "../../support/servers/ports.ts";

const machines = useMachines();

test("the compose file's commands and variables make a working cluster, as plain processes", async () => {
  const [BATON_OPERATOR_TOKEN, BATON_JOIN_TOKEN] = [1, 2].map(() => randomBytes(24).toString("hex"));
  const secrets: Record<string, string | undefined> = {
    BATON_OPERATOR_TOKEN,
    BATON_JOIN_TOKEN,
    BATON_SECRET_KEY: randomBytes(32).toString("hex"),
    POSTGRES_PASSWORD: "x",
  };
  const port = String(await freePort());
  // Only places differ: each container's name, port and path becomes one of this test's.
  const text = readFileSync(join(projectRoot, "deploy/compose.yaml"), "utf8")
    .replace(/\$\{(\w+):[-?]([^}]*)\}/g, (_, name, fallback) => secrets[name] ?? fallback)
    .replace(
      /\b(7420|4222)\b/g,
      (
        (nats) => (found: string) =>
          found === "7420" ? port : nats
      )(String(await freePort())),
    )
    .replace(/postgres:\/\/\S+/, await machines.database())
    .replaceAll("jaeger:4318", `127.0.0.1:${await freePort()}`)
    .replace(/0\.0\.0\.0|(?<=\/\/)(nats|coordinator)(?=:)/g, "127.0.0.1")
    .replace(/\/var\/lib\/baton|\/tmp(?=\/nats)/g, machines.root);
  // Compose gives a variable that expands to nothing as an empty one.
  const { services } = parse(text, (_, value) => value ?? "", { merge: true });
  const { coordinator, executor } = services;
  // Builds of one tag run at once, and all but the first fail with "already exists".
  expect(Object.keys(services).filter((name) => services[name].build)).toEqual(["nats-config"]);

  await machines.output("nats-config", services["nats-config"].command, { env: services["nats-config"].environment });
  await new Running("nats", natsServerPath(), services.nats.command).waitFor("Server is ready");
  await machines.start("coordinator", coordinator.command, { env: coordinator.environment });
  expect((await fetch(coordinator.healthcheck.test.at(-1))).status).toBe(200);
  const replicas = Array.from({ length: executor.deploy.replicas }, (_, n) => `executor-${n}`);
  await Promise.all(replicas.map((name) => machines.start(name, executor.command, { env: executor.environment })));

  const env = { BATON_URL: `http://localhost:${port}`, BATON_TOKEN: BATON_OPERATOR_TOKEN };
  const nodes = JSON.parse(await machines.output("laptop", ["node", "list", "--json"], { env }));
  expect(nodes).toMatchObject([{ state: "online" }, { state: "online" }]);
  const seen = await machines.output("laptop", ["run", "--permissions", "full", "env; echo ran"], { env });
  expect(seen).toContain("ran");
  expect((await runBaton(["secret", "set", "A"], { home: machines.homeOf("laptop"), env, input: "value" })).code).toBe(
    0,
  );
  expect(seen).not.toContain(BATON_JOIN_TOKEN);
});
