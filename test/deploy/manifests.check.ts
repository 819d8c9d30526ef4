import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { installHome } from "../agents/installed.ts";
import { projectRoot } from "../support/baton.ts";
import { useMachines } from "../support/machines.ts";
import { chart, composeSecrets, composeServices, run } from "./manifests.ts";

const machines = useMachines();

test("the compose file is valid with its secrets, and refused without", () => {
  const secrets = composeSecrets;
  const config = (env: object) => run("docker-compose", ["--env-file", "/dev/null", "config"], env);
  expect(config(secrets)).toMatchObject({ status: 0, stderr: "" });
  for (const name of Object.keys(secrets)) expect(config({ ...secrets, [name]: "" }).stderr).toContain(name);
});

test("the chart renders with a secret, and Baton takes the flags that it passes", async () => {
  const values = ["--set", "image=baton,secretName=keys"];
  expect(run("helm", ["lint", "helm/baton", ...values]).status).toBe(0);
  expect(run("helm", ["template", "helm/baton", "--set", "image=baton"]).stderr).toContain("Set secretName");
  const { coordinator: up, executor: joins, config: natsConfig } = chart().containers;
  expect(up.env[0].value).toBe([0, 1, 2].map((n) => `nats://prod-nats-${n}.prod-nats:4222`).join());
  for (const { args } of [up, joins]) await machines.output("admin", ["service", "install", "--print", ...args]);
  const config = join(machines.root, "nats.conf");
  await machines.output("admin", [...natsConfig.args, "--output", config], {
    env: { BATON_DATABASE_URL: await machines.database() },
  });
  expect(run("nats-server", ["-t", "-c", config]).status).toBe(0);
});

test("in both, the secret key and the bucket's keys reach whatever opens the database, and no node", () => {
  const keys = { BATON_SECRET_KEY: "key", AWS_ACCESS_KEY_ID: "id", AWS_SECRET_ACCESS_KEY: "secret" };
  const services = composeServices({ ...keys, BATON_STORAGE_URL: "s3://bucket" });
  expect(services.coordinator.environment).toMatchObject(keys);
  expect(services["nats-config"].environment.BATON_SECRET_KEY).toBe("key");
  expect(Object.keys(services.executor.environment).sort()).toEqual(["BATON_JOIN_TOKEN", "BATON_URL"]);

  const { containers, variablesOf } = chart("storage.url=s3://bucket");
  expect(containers.coordinator.envFrom).toEqual([{ secretRef: { name: "keys" } }]);
  expect(variablesOf("config")).toHaveProperty("BATON_SECRET_KEY");
  expect(containers.executor.envFrom).toBeUndefined();
  expect(Object.keys(variablesOf("executor")).sort()).toEqual(["BATON_JOIN_TOKEN", "BATON_URL"]);
});

test("a node finds the agents where the Dockerfile installs them, and the chart can give it their logins", async () => {
  const agents = ["claude", "codex", "gemini", "opencode"];
  expect(composeServices({ BATON_AGENTS: "claude codex" })["nats-config"].build.args.AGENTS).toBe("claude codex");
  const dockerfile = readFileSync(join(projectRoot, "deploy/Dockerfile"), "utf8").replaceAll("/opt/baton", installHome);
  expect(dockerfile).toContain(`BATON_HOME=${installHome} baton agent install $AGENTS`);
  // Neither an install nor a node's look at its PATH runs an agent.
  const HOME = machines.homeOf("user");
  const { NODE_EXTRA_CA_CERTS } = process.env;
  await machines.output("image", ["agent", "install", ...agents], {
    env: { BATON_HOME: installHome, NODE_EXTRA_CA_CERTS },
  });
  const added = [...dockerfile.matchAll(/^ENV PATH=\$PATH:(.+)/gm)].map(([, directory]) => directory);
  const login = chart("executor.env[0].name=CLAUDE_CODE_OAUTH_TOKEN,executor.env[0].value=token").variablesOf(
    "executor",
  );
  const env = {
    HOME,
    PATH: [process.env.PATH, ...added].join(":"),
    CLAUDE_CODE_OAUTH_TOKEN: login.CLAUDE_CODE_OAUTH_TOKEN,
  };
  await machines.start("pod", ["up", "--port", "0"], { env });
  const [node] = (await machines.client("pod").api.nodes.list({})).nodes;
  expect(node?.agents.map(({ name }) => name).sort()).toEqual(agents);
  expect(node?.agents).toContainEqual(expect.objectContaining({ name: "claude", login: "yes" }));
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
