import { existsSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { AwsClient } from "aws4fetch";
import { beforeAll, expect, test } from "vitest";
import { eventually } from "../support/eventually.ts";
import { useMachines } from "../support/machines.ts";
import { freePort } from "../support/servers/ports.ts";
import { startLocalServer } from "../support/servers/server.ts";
import { chart, composeServices } from "./manifests.ts";

const machines = useMachines();
const keys = { accessKeyId: "baton", secretAccessKey: "a secret/with+signs" };
let env: NodeJS.ProcessEnv;
const s3 = (path: string, init?: RequestInit) =>
  new AwsClient({ ...keys, service: "s3", region: "us-east-1", retries: 0 }).fetch(
    `${env.AWS_ENDPOINT_URL}/${path}`,
    init,
  );

async function objectsUnder(prefix: string) {
  const listing = await (await s3(`bucket?list-type=2&prefix=${prefix}/`)).text();
  return [...listing.matchAll(/<Key>(.+?\.pack)<\/Key>/g)].map(([, key]) => key as string);
}

beforeAll(async () => {
  const args = ["server", "-s3", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.ip.bind=127.0.0.1"];
  const ports: Record<string, number> = {};
  for (const part of ["master", "volume", "filer", "s3"]) {
    ports[part] = await freePort();
    args.push(`-${part}.port=${ports[part]}`, `-${part}.port.grpc=${await freePort()}`);
  }
  const credentials = [{ accessKey: keys.accessKeyId, secretKey: keys.secretAccessKey }];
  const identities = [{ name: "baton", credentials, actions: ["Admin", "Read", "Write", "List"] }];
  mkdirSync(machines.homeOf("weed"));
  args.push(
    `-dir=${machines.homeOf("weed")}`,
    `-s3.config=${machines.file("s3.json", JSON.stringify({ identities }))}`,
    ...["-s3.port.iceberg=0", "-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=20"],
  );
  const options = { name: "seaweedfs", command: "weed", args, ready: "Start Seaweed S3 API Server" };
  machines.own(await startLocalServer({ ...options, terminateSignal: "SIGTERM", spawn: { cwd: machines.root } }));
  env = {
    AWS_ENDPOINT_URL: `http://127.0.0.1:${ports.s3}`,
    AWS_ACCESS_KEY_ID: keys.accessKeyId,
    AWS_SECRET_ACCESS_KEY: keys.secretAccessKey,
  };
  await eventually(async () => (await s3("bucket", { method: "PUT" })).ok);
}, 120_000);

const configFor = (url: string) => ({ storage: { url } });

test.each([
  ["a wrong key", "s3://bucket/one", { AWS_SECRET_ACCESS_KEY: "wrong" }, "SignatureDoesNotMatch"],
  ["no key", "s3://bucket/one", { AWS_ACCESS_KEY_ID: "" }, "Set AWS_ACCESS_KEY_ID"],
])("with %s the coordinator does not start", async (name, url, wrong, message) => {
  mkdirSync(machines.homeOf(name));
  machines.file(`${name}/config.yaml`, JSON.stringify(configFor(url)));
  const args = ["up", "--port", "0", "--database-url", await machines.database()];
  expect((await machines.run(name, args, { env: { ...env, ...wrong } })).stderr).toContain(message);
});

test("packs rest in SeaweedFS, go through a backup, are named when lost, and leave with their session", async () => {
  const up = async (name: string, prefix: string, database: string) => {
    const args = ["up", "--port", "0", "--name", name, "--database-url", database];
    return machines.start(name, args, { env, config: configFor(`s3://bucket/${prefix}`) });
  };
  const run = (home: string, ...args: string[]) => machines.output(home, ["run", "--permissions", "full", ...args]);
  const first = await up("first", "one", await machines.database());
  const made = await run(
    "first",
    "--scratch",
    "head -c 9000000 /dev/urandom > f; env | grep -c AWS_SECRET; sha256sum f",
  );
  expect(made).toMatch(/^0\n/);
  const [{ id } = { id: "" }] = (await machines.client("first").api.sessions.list({})).sessions;
  expect((await objectsUnder("one")).length).toBeGreaterThan(1);
  expect(await machines.output("first", ["status"])).toMatch(/✓ Storage +9.* MB in \d+ packs, in s3:\/\/bucket\/one/);
  await machines.output("first", ["backup", "s3.gz"]);

  const [lost] = await objectsUnder("one");
  await s3(`bucket/${lost}`, { method: "DELETE" });
  const pull = await machines.run("first", ["files", "pull", id, join(machines.root, "pulled")]);
  expect(pull.stderr).toContain(`The pack s3://bucket/${lost} is missing`);
  expect(existsSync(join(machines.root, "pulled/f"))).toBe(false);
  await first.terminate();

  const database = await machines.database();
  mkdirSync(machines.homeOf("second"));
  machines.file("second/config.yaml", JSON.stringify(configFor("s3://bucket/two")));
  await machines.output("second", ["restore", "s3.gz", "--database-url", database], { env });
  await up("second", "two", database);
  expect(await run("second", "--session", id, "sha256sum f")).toBe(made.slice(2));
  await machines.client("second").api.sessions.delete({ sessionId: id });
  await eventually(async () => (await objectsUnder("two")).length === 0);
});

test.each(["chart", "compose"])("the variables that the %s gives a coordinator lead to the bucket", async (name) => {
  const { AWS_ENDPOINT_URL: endpoint, ...secret } = env;
  const url = `s3://bucket/${name}`;
  const given =
    name === "chart"
      ? { ...secret, ...chart(`storage.url=${url},storage.endpoint=${endpoint}`).variablesOf("coordinator") }
      : composeServices({ ...env, BATON_STORAGE_URL: url }).coordinator.environment;
  const storage = Object.fromEntries(Object.entries(given).filter(([key]) => /^(AWS|BATON_STORAGE)_/.test(key)));
  await machines.start(name, ["up", "--port", "0"], { env: storage as NodeJS.ProcessEnv });
  await machines.output(name, ["run", "--permissions", "full", "--scratch", "head -c 1000000 /dev/urandom > f"]);
  expect(await objectsUnder(name)).not.toEqual([]);
});
