import { spawnSync } from "node:child_process";
import { join } from "node:path";
import { expect, test } from "vitest";
import { parseAllDocuments } from "yaml";
import { cleanEnv, projectRoot } from "../support/baton.ts";
import { useMachines } from "../support/machines.ts";

const machines = useMachines();

function run(program: string, args: string[], env = {}) {
  const { status, stdout, stderr, error } = spawnSync(program, args, {
    cwd: join(projectRoot, "deploy"),
    env: { ...cleanEnv(), ...env },
    encoding: "utf8",
  });
  if (error) throw error;
  return { status, stdout, stderr };
}

test("the compose file is valid with its secrets, and refused without", () => {
  const secrets = { POSTGRES_PASSWORD: "a", BATON_OPERATOR_TOKEN: "b", BATON_JOIN_TOKEN: "c" };
  const config = (env: object) => run("docker-compose", ["--env-file", "/dev/null", "config"], env);
  expect(config(secrets)).toMatchObject({ status: 0, stderr: "" });
  for (const name of Object.keys(secrets)) expect(config({ ...secrets, [name]: "" }).stderr).toContain(name);
});

test("the chart renders with a secret, and Baton takes the flags that it passes", async () => {
  const values = ["--set", "image=baton,secretName=keys"];
  expect(run("helm", ["lint", "helm/baton", ...values]).status).toBe(0);
  expect(run("helm", ["template", "helm/baton", "--set", "image=baton"]).stderr).toContain("Set secretName");
  const pods = parseAllDocuments(run("helm", ["template", "prod", "helm/baton", ...values]).stdout).flatMap(
    (document) => document.toJS().spec?.template?.spec ?? [],
  );
  const containers = pods.flatMap((pod) => [...(pod.initContainers ?? []), ...pod.containers]);
  const [up, joins, natsConfig] = ["coordinator", "executor", "config"].map((name) =>
    containers.find((one) => one.name === name),
  );
  expect(up.env[0].value).toBe([0, 1, 2].map((n) => `nats://prod-nats-${n}.prod-nats:4222`).join());
  for (const { args } of [up, joins]) await machines.output("admin", ["service", "install", "--print", ...args]);
  const config = join(machines.root, "nats.conf");
  await machines.output("admin", [...natsConfig.args, "--output", config], {
    env: { BATON_DATABASE_URL: await machines.database() },
  });
  expect(run("nats-server", ["-t", "-c", config]).status).toBe(0);
});

test("systemd accepts the shipped units and a generated one", async () => {
  const generated = await machines.output("a home", [
    "service",
    "install",
    "--print",
    "--system",
    "join",
    "--label",
    'a=5% "$b"',
  ]);
  const units = [
    "systemd/baton-coordinator.service",
    "systemd/baton-node.service",
    machines.file("generated.service", generated),
  ];
  expect(run("systemd-analyze", ["verify", ...units])).toMatchObject({ status: 0, stderr: "" });
});
