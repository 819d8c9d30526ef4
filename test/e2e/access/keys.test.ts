import { existsSync, mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { readLogin } from "@baton/client";
import { parseToken } from "@baton/protocol";
import { expect, test } from "vitest";
import { readEnrolment } from "../../../services/executor/src/node/enrolment.ts";
import { dumpOf, filesHolding } from "../../support/canaries.ts";
import { eventually } from "../../support/eventually.ts";
import { useMachines } from "../../support/machines.ts";
import { Running } from "../../support/processes.ts";
import { natsServerPath } from "../../support/servers/nats.ts";
import { freePort } from "../../support/servers/ports.ts";
import { untilExists } from "../../support/sessions.ts";

const machines = useMachines();
const content = "stored-3a9f62d7";
const value = "secret-81c5e04b";
const project = join(machines.root, "project");
mkdirSync(project);
writeFileSync(join(project, "file"), content);

const run = (home: string, command: string, ...flags: string[]) =>
  machines.output(home, ["run", "--permissions", "full", ...flags, command]);
const useSecret = 'cat file; printf %s "$TOKEN" | rev';
const bothSeen = content + [...value].reverse().join("");

test("with the embedded database, a rotation replaces every key under a running turn", async () => {
  // Baton takes this spelling of loopback for another address, and so serves TLS from its own CA.
  const args = ["up", "--no-node", "--listen", "127.1", "--port", String(await freePort())];
  const up = await machines.start("hub", args);
  const { api } = machines.client("hub");
  const node = await machines.start("box", ["join", (await api.nodes.invite({})).token, "--name", "box"]);
  await api.secrets.set({ name: "TOKEN", value });
  const go = join(machines.root, "go");
  const turn = run("hub", `${untilExists(go)}; ${useSecret}`, "--send", project, "--secret", "TOKEN");
  const id = await eventually(
    async () => (await api.sessions.list({})).sessions.find(({ state }) => state === "running")?.id,
  );

  const [home, keyFile] = [machines.homeOf("hub"), join(machines.homeOf("hub"), "secret.key")];
  const keys = () => ({
    secretKey: readFileSync(keyFile, "utf8"),
    nats: /system_account: .*/.exec(readFileSync(join(home, "run/nats.conf"), "utf8"))?.[0],
    nodeCa: readEnrolment(machines.homeOf("box"))?.ca,
  });
  const before = keys();
  expect(await machines.output("hub", ["keys", "rotate"])).toMatch(/secret key.*CA.*signing keys/s);
  await eventually(() => Object.values(keys()).every((key) => !Object.values(before).includes(key)));
  writeFileSync(go, "");
  expect(await turn).toContain(bothSeen);
  expect(node.running.output.match(/is running/g)).toHaveLength(1);
  expect(parseToken(readLogin(home) as string).ca).toBe(before.nodeCa);
  expect(parseToken((await api.nodes.invite({})).token).ca).toBe(keys().nodeCa);

  await up.terminate();
  for (const text of [value, "PRIVATE KEY"]) expect(filesHolding(home, text)).toEqual([]);
  expect(filesHolding(join(home, "data/packs"), content)).toEqual([]);
  renameSync(keyFile, `${keyFile}.right`);
  expect((await machines.run("hub", args)).stderr).toContain(`encrypted, and ${keyFile} is missing`);
  expect(existsSync(keyFile)).toBe(false);
  renameSync(`${keyFile}.right`, keyFile);
  await up.restart();
  expect(await run("hub", useSecret, "--session", id)).toContain(bothSeen);
}, 240_000);

test("with an external database, a first key encrypts what is there, and a rotation reaches every coordinator", async () => {
  const [database, listen] = [await machines.database(), `127.0.0.1:${await freePort()}`];
  const [first, second] = ["1", "2"].map((digit) => digit.repeat(32)) as [string, string];
  const envWith = (key: string) => ({
    BATON_DATABASE_URL: database,
    BATON_NATS_URL: `nats://${listen}`,
    BATON_SECRET_KEY: key,
  });
  async function startNats(key: string) {
    const flags = ["--listen", listen, "--data-dir", join(machines.root, "nats")];
    const config = await machines.output("admin", ["nats-config", ...flags], { env: envWith(key) });
    const server = new Running("nats", natsServerPath(), ["-c", machines.file("nats.conf", config)]);
    await server.waitFor("Server is ready");
    return server;
  }
  const args = ["up", "--no-node", "--port", String(await freePort())];
  const nats = await startNats("");
  const keyless = await machines.start("one", args, { env: envWith("") });
  const { api } = machines.client("one");
  await machines.start("far", ["join", (await api.nodes.invite({})).token, "--name", "far"]);
  await run("one", "true", "--send", project);
  const [{ id = "" } = {}] = (await api.sessions.list({})).sessions;
  const login = { platform: "telegram", account: "bot", token: "bot-token-5d0c", apiUrl: machines.model.url };
  await api.channels.add({ login });
  await expect(api.secrets.set({ name: "TOKEN", value })).rejects.toThrow("BATON_SECRET_KEY is not set");
  const readable = async () => {
    const dump = await dumpOf(database);
    return [content, login.token, "natsSeeds"].filter((text) => dump.includes(text));
  };
  expect(await readable()).toHaveLength(3);

  await keyless.terminate();
  await machines.output("admin", ["nats-config"], { env: envWith(first) });
  const both = { env: envWith(`${second},${first}`) };
  await Promise.all([
    machines.start("one", args, both),
    machines.start("two", ["up", "--no-node", "--port", "0"], both),
  ]);
  await eventually(async () => (await readable()).length === 0);
  await machines.client("two").api.secrets.set({ name: "TOKEN", value });

  const dataKeys = async () => new Set((await dumpOf(database)).match(/(?<=sealed\.)\w{8}/g));
  const [oldDataKey = ""] = await dataKeys();
  expect(await machines.output("two", ["keys", "rotate"])).toMatch(/now the first.*restart it/s);
  await eventually(async () => !(await dumpOf(database)).includes(oldDataKey));
  expect(await run("one", useSecret, "--session", id, "--secret", "TOKEN")).toContain(bothSeen);
  expect((await api.cluster.status()).nats?.detail).toContain("restart it");
  await nats.end("SIGKILL");
  await startNats(second);
  for (const home of ["one", "two"]) expect(await run(home, useSecret, "--session", id)).toContain(bothSeen);
  await eventually(async () => !(await api.cluster.status()).nats?.detail.includes("restart it"));

  for (const [key, cause] of [
    ["", "is not set"],
    [first, "holds another key"],
  ]) {
    const { code, stderr } = await machines.run("three", ["up", "--port", "0"], { env: envWith(key as string) });
    expect({ code, stderr }).toEqual({ code: 1, stderr: expect.stringContaining(`BATON_SECRET_KEY ${cause}`) });
  }
  await machines.output("one", ["backup", "plain.gz"]);
  const restore = ["restore", "plain.gz", "--database-url", await machines.database()];
  expect((await machines.run("new", restore)).stderr).toContain("BATON_SECRET_KEY is not set");
  await machines.output("new", restore, { env: { BATON_SECRET_KEY: "3".repeat(32) } });
  const restored = ["up", "--port", "0", "--name", "new", "--database-url", restore.at(-1) as string];
  await machines.start("new", restored, { env: { BATON_SECRET_KEY: "3".repeat(32) } });
  expect(await run("new", useSecret, "--session", id)).toContain(bothSeen);
}, 240_000);
