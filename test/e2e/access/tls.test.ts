import { randomBytes, X509Certificate } from "node:crypto";
import { once } from "node:events";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer, request } from "node:http";
import { type AddressInfo, connect } from "node:net";
import { join } from "node:path";
import { pipeline } from "node:stream";
import { openStore } from "@baton/coordinator";
import { parseToken, routes } from "@baton/protocol";
import { expect, onTestFinished, test } from "vitest";
import { planEntrance } from "../../../services/coordinator/src/api/entrance.ts";
import { eventually } from "../../support/eventually.ts";
import { migrationsDir, useMachines } from "../../support/machines.ts";
import { Running } from "../../support/processes.ts";
import { natsServerPath } from "../../support/servers/nats.ts";
import { freePort } from "../../support/servers/ports.ts";

const machines = useMachines();

async function startNatsWithTls(database: string, { cert, key }: { cert: string; key: string }, more = "") {
  const listen = `127.0.0.1:${await freePort()}`;
  const flags = ["--database-url", database, "--listen", listen, "--data-dir", join(machines.root, "nats")];
  const config = `${await machines.output("admin", ["nats-config", ...flags])}\ntls { cert_file: "${cert}", key_file: "${key}" }\n${more}`;
  await new Running("nats", natsServerPath(), ["-c", machines.file("nats.conf", config)]).waitFor("Server is ready");
  return `tls://${listen.replace("127.0.0.1", "localhost")}`;
}

test("with the user's certificate and TLS to NATS, clients, blobs, the relay, the link and the guardian all work", async () => {
  const [database, pem] = [await machines.database(), await machines.certificate("127.0.0.1", "localhost")];
  const flags = ["--tls-cert", pem.cert, "--tls-key", pem.key, "--public-ca", pem.ca, "--no-node", "--port", "0"];
  const stores = ["--database-url", database, "--nats-url", await startNatsWithTls(database, pem)];
  const config = { cluster: { lease_seconds: 3600 } };
  await machines.start("hub", ["up", ...flags, ...stores], { config, env: { NODE_EXTRA_CA_CERTS: pem.ca } });
  const { api } = machines.client("hub");
  const node = await machines.start("box", ["join", (await api.nodes.invite({})).token, "--name", "box"]);

  const sent = join(machines.root, "sent");
  mkdirSync(sent);
  writeFileSync(join(sent, "large"), randomBytes(300_000));
  const env = { BATON_TOKEN: (await api.access.createToken({ name: "ci" })).token };
  const run = ["run", "--send", sent, "--permissions", "full", "wc -c < large"];
  expect(await machines.output("laptop", run, { env })).toContain("300000");

  // With a lease this long, only the guardian's report can have told.
  await node.kill();
  await eventually(async () => (await api.nodes.list({})).nodes[0]?.state === "offline");

  const { secret, url } = parseToken(env.BATON_TOKEN);
  const unpinned = await machines.run("laptop", ["node", "list"], { env: { BATON_TOKEN: secret, BATON_URL: url } });
  expect(unpinned).toMatchObject({ code: 1, stderr: expect.stringContaining("certificate") });
});

test("nodes' traffic takes TLS to a NATS server that only offers it", async () => {
  const [database, pem] = [await machines.database(), await machines.certificate("localhost")];
  const monitor = `127.0.0.1:${await freePort()}`;
  const nats = await startNatsWithTls(database, pem, `allow_non_tls: true\nhttp: "${monitor}"`);
  const up = ["up", "--no-node", "--port", "0", "--database-url", database, "--nats-url", nats];
  await machines.start("lax", up, { env: { NODE_EXTRA_CA_CERTS: pem.ca } });
  await machines.start("far", ["join", (await machines.client("lax").api.nodes.invite({})).token, "--name", "far"]);
  const { connections } = (await (await fetch(`http://${monitor}/connz`)).json()) as { connections: object[] };
  expect(connections).toContainEqual(expect.objectContaining({ name: "far", tls_version: "1.3" }));
});

test("HTTPS_PROXY carries all that a client or a node sends, but nothing for its own machine", async () => {
  const [port, pem] = [await freePort(), await machines.certificate("baton.test", "127.0.0.1")];
  const asked = new Set<string>();
  const proxy = createServer().on("connect", ({ url = "" }, socket) => {
    asked.add(url);
    socket.write("HTTP/1.1 200 OK\r\n\r\n");
    pipeline(socket, connect(port, "127.0.0.1"), socket, () => {});
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  machines.own({ stop: () => proxy.close() });
  const flags = ["--tls-cert", pem.cert, "--tls-key", pem.key, "--public-ca", pem.ca, "--port", String(port)];
  await machines.start(
    "walled",
    ["up", ...flags, "--public-url", "https://baton.test", "--database-url", await machines.database()],
    { config: { cluster: { lease_seconds: 3600 } } },
  );

  const env = {
    https_proxy: "",
    HTTPS_PROXY: `http://127.0.0.1:${(proxy.address() as AddressInfo).port}`,
    no_proxy: "",
    NO_PROXY: "",
  };
  const token = await machines.output("walled", ["token", "create", "ci"], { env });
  expect([...asked]).toEqual([]);

  const run = [
    "run",
    "--scratch",
    "--attach",
    machines.file("note.txt", "a".repeat(300_000)),
    "--permissions",
    "full",
    "echo arrived",
  ];
  expect(await machines.output("desk", run, { env: { ...env, BATON_TOKEN: token } })).toContain("arrived");
  expect([...asked]).toEqual(["baton.test:443"]);

  // The name resolves nowhere, so enrolment, NATS, files, the relay and the guardian's report all need the proxy.
  const { nodes } = machines.client("walled").api;
  const node = await machines.start("remote", ["join", (await nodes.invite({})).token, "--name", "remote"], { env });
  const there = ["run", "--node", "remote", ...run.slice(1)];
  expect(await machines.output("walled", there)).toContain("arrived");
  const state = async () => (await nodes.list()).nodes.find(({ name }) => name === "remote")?.state;
  await node.kill();
  await expect.poll(state, { timeout: 30_000 }).toBe("offline");

  proxy.removeAllListeners("connect").on("connect", (_, socket) => socket.end("HTTP/1.1 403 Forbidden\r\n\r\n"));
  const refused = await machines.run("desk", ["node", "list"], { env: { ...env, BATON_TOKEN: token } });
  expect(refused).toMatchObject({ code: 1, stderr: expect.stringContaining("add it to NO_PROXY") });
});

test("a certificate for a public name serves this machine's node too, and tokens pin nothing", async () => {
  const { cert, key } = await machines.certificate("baton.test");
  const up = ["up", "--port", "0", "--database-url", await machines.database(), "--tls-cert", cert, "--tls-key", key];
  expect(await machines.run("named", up)).toMatchObject({ code: 2, stderr: expect.stringContaining("DNS:baton.test") });

  await machines.start("named", [...up, "--public-url", "https://baton.test:7420"]);
  expect(await machines.output("named", ["run", "--scratch", "--permissions", "full", "echo here"])).toContain("here");
  const { token } = await machines.client("named").api.nodes.invite({});
  expect(parseToken(token)).toMatchObject({ url: "https://baton.test:7420", ca: undefined });
});

test("a key in the file of --public-ca stays out of tokens, and a wrong key is named", async () => {
  const [pem, other] = [await machines.certificate("proxy.test"), await machines.certificate("other.test")];
  const up = ["up", "--port", "0", "--no-node", "--database-url", await machines.database()];
  const mismatched = await machines.run("proxied", [...up, "--tls-cert", pem.cert, "--tls-key", other.key]);
  expect(mismatched).toMatchObject({ code: 2, stderr: expect.stringContaining("--tls-key is not") });

  const ca = readFileSync(pem.ca, "utf8");
  const both = machines.file("both.pem", `${readFileSync(pem.key, "utf8")}${ca}`);
  await machines.start("proxied", [...up, "--public-url", "https://proxy.test", "--public-ca", both]);
  const { token } = await machines.client("proxied").api.nodes.invite({});
  expect(parseToken(token).ca?.trim()).toBe(ca.trim());
});

test("a browser may come by the name in --public-url, and by no other", async () => {
  const flags = ["--port", "0", "--no-node", "--public-url", "https://proxy.test"];
  await machines.start("public", ["up", ...flags, "--database-url", await machines.database()]);
  const client = machines.client("public");
  const signIn = async (host: string) => {
    const code = new URL((await client.api.access.createLoginLink()).url).hash.slice(1);
    const sent = request(client.url + routes.login, { method: "POST", headers: { host, origin: `https://${host}` } });
    const [response] = await once(sent.end(JSON.stringify({ code })), "response");
    return response.resume().statusCode;
  };
  expect([await signIn("proxy.test"), await signIn("other.test")]).toEqual([200, 403]);
});

test("any address but loopback gets a certificate from the CA that tokens pin", async () => {
  const store = await openStore({ url: await machines.database(), migrationsDir });
  onTestFinished(store.close);
  expect((await planEntrance(store, { host: "127.0.0.1" })).tls).toBeUndefined();
  // Planning opens no socket.
  const { tls, addressAt } = await planEntrance(store, { host: "192.0.2.1" });
  const { url, ca = "" } = addressAt(7420);
  const certificate = new X509Certificate(String(tls?.cert));
  expect([url, certificate.checkIP("192.0.2.1")]).toEqual(["https://192.0.2.1:7420", "192.0.2.1"]);
  expect(certificate.verify(new X509Certificate(ca).publicKey)).toBe(true);
});

test("a tls:// address of NATS is never dialled in plain text", async () => {
  const database = await machines.database();
  const listen = `127.0.0.1:${await freePort()}`;
  const flags = ["--database-url", database, "--listen", listen, "--data-dir", join(machines.root, "plain-nats")];
  const config = machines.file("plain.conf", await machines.output("admin", ["nats-config", ...flags]));
  await new Running("nats", natsServerPath(), ["-c", config]).waitFor("Server is ready");
  const up = ["up", "--no-node", "--port", "0", "--database-url", database, "--nats-url", `tls://${listen}`];
  expect(await machines.run("plain-hub", up)).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/Can't use NATS.*: .*tls/),
  });
});
