import { randomBytes } from "node:crypto";
import { chmodSync, readFileSync } from "node:fs";
import { beforeAll, expect, test } from "vitest";
import { eventually } from "../support/eventually.ts";
import { useMachines } from "../support/machines.ts";
import { freePort } from "../support/servers/ports.ts";
import { chart, composeSecrets, run } from "./manifests.ts";

const machines = useMachines();
const scaled = chart("executor.autoscaling.enabled=true,executor.slots=2");
const secrets = {
  BATON_OPERATOR_TOKEN: randomBytes(24).toString("hex"),
  BATON_JOIN_TOKEN: randomBytes(24).toString("hex"),
};
let port: number;

beforeAll(async () => {
  port = await freePort();
  const { OTEL_METRICS_EXPORTER } = scaled.variablesOf("coordinator");
  await machines.start("admin", ["up", "--no-node", "--port", `${port}`], {
    env: { ...secrets, OTEL_METRICS_EXPORTER },
  });
});

/** Reads what the chart tells KEDA to read, with the token that it names. */
async function gauge() {
  const [{ metadata, authenticationRef }] = scaled.object("ScaledObject", "prod-executor").spec.triggers;
  const [{ key }] = scaled.object("TriggerAuthentication", authenticationRef.name).spec.secretTargetRef;
  const url = metadata.url.replace("prod-coordinator.default:7420", `127.0.0.1:${port}`);
  const response = await fetch(url, { headers: { authorization: `Bearer ${secrets[key as keyof typeof secrets]}` } });
  return Number(new RegExp(`^${metadata.valueLocation}\\S* (\\d+)$`, "m").exec(await response.text())?.[1]);
}

/** The number of nodes that autoscale.sh asks for, if any. Its `docker` has no engine: only `config` is the real one. */
function autoscale(present: number, ...bounds: string[]) {
  const asked = machines.file("asked", "");
  const docker = `#!/bin/bash
    case $2 in
      exec) sh -c "\${7/7420/${port}}" ;;
      config) docker-compose --env-file /dev/null "\${@:2}" ;;
      ps) seq ${present} ;;
      up) echo "$@" > ${asked} ;;
    esac`;
  chmodSync(machines.file("docker", docker), 0o755);
  const env = { ...composeSecrets, ...secrets, BATON_SLOTS: "2", PATH: `${machines.root}:${process.env.PATH}` };
  expect(run("./autoscale.sh", bounds, env)).toMatchObject({ status: 0, stderr: "" });
  return /--scale executor=(\d+)/.exec(readFileSync(asked, "utf8"))?.[1];
}

test("with autoscaling, the chart leaves the replicas to KEDA, and a node that it stops finishes its commands", () => {
  const { spec } = scaled.object("Deployment", "prod-executor");
  expect(spec.replicas).toBeUndefined();
  expect(scaled.containers.executor.args).toEqual(["join", "--ephemeral", "--slots=2", "--drain-timeout=3600s"]);
  expect(spec.template.spec.terminationGracePeriodSeconds).toBeGreaterThan(3600);
  expect(scaled.object("ScaledObject", "prod-executor").spec.triggers[0].metadata.targetValue).toBe("2");
  expect(chart().object("ScaledObject", "prod-executor")).toBeUndefined();
});

test("the pool grows with the waiting line, from no node at all, and shrinks when the work is done", async () => {
  const start = (...flags: string[]) =>
    machines.output("admin", [
      "run",
      "--detach",
      "--permissions",
      "full",
      ...flags,
      "until [ -e $DONE ]; do sleep 0.1; done",
    ]);
  expect(await gauge()).toBe(0);
  for (let count = 0; count < 3; count++) await start();
  expect(await gauge()).toBe(3);
  expect([autoscale(0, "0", "5"), autoscale(0, "0", "1"), autoscale(4, "0", "5")]).toEqual(["2", "1", undefined]);

  const env = {
    BATON_URL: `http://127.0.0.1:${port}`,
    BATON_JOIN_TOKEN: secrets.BATON_JOIN_TOKEN,
    DONE: machines.homeOf("done"),
  };
  await machines.start("pod", [...scaled.containers.executor.args, "--name", "pod"], { env });
  await eventually(async () => (await machines.client("admin").api.nodes.list({})).nodes[0]?.running === 2);
  // More nodes would be of no use to this one.
  await start("--node", "pod");
  expect(await gauge()).toBe(3);

  machines.file("done", "");
  await eventually(async () => (await gauge()) === 0);
  expect(autoscale(2, "1", "5")).toBe("1");
  expect(run("./autoscale.sh", ["many", "5"]).stderr).toContain("Usage");
});
