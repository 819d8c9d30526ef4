import { spawnSync } from "node:child_process";
import { join } from "node:path";
import { parseAllDocuments } from "yaml";
import { cleanEnv, projectRoot } from "../support/baton.ts";

export function run(program: string, args: string[], env = {}) {
  const { status, stdout, stderr, error } = spawnSync(program, args, {
    cwd: join(projectRoot, "deploy"),
    env: { ...cleanEnv(), ...env },
    encoding: "utf8",
  });
  if (error) throw error;
  return { status, stdout, stderr };
}

function output(program: string, args: string[], env = {}) {
  const { status, stdout, stderr } = run(program, args, env);
  if (status !== 0) throw new Error(stderr);
  return stdout;
}

export const composeSecrets = { POSTGRES_PASSWORD: "a", BATON_OPERATOR_TOKEN: "b", BATON_JOIN_TOKEN: "c" };

/** As the real docker-compose reads them, with these variables. */
export function composeServices(env: object) {
  const args = ["--env-file", "/dev/null", "config", "--format", "json"];
  return JSON.parse(output("docker-compose", args, { ...composeSecrets, ...env })).services;
}

/** As the real helm renders it, with these values, for the release "prod". */
export function chart(values = "") {
  const args = ["template", "prod", "helm/baton", "--set", `image=baton,secretName=keys,${values}`];
  const objects = parseAllDocuments(output("helm", args)).map((document) => document.toJS());
  const pods = objects.flatMap((object) => object.spec?.template?.spec ?? []);
  const containers = Object.fromEntries(
    pods.flatMap((pod) => [...(pod.initContainers ?? []), ...pod.containers]).map((one) => [one.name, one]),
  );
  return {
    containers,
    object: (kind: string, name: string) => objects.find((one) => one.kind === kind && one.metadata.name === name),
    variablesOf: (container: string): Record<string, string> =>
      Object.fromEntries(containers[container].env.map(({ name, value }: Record<string, string>) => [name, value])),
  };
}
