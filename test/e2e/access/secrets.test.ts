import { createHash } from "node:crypto";
import { once } from "node:events";
import { createReadStream, existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { type Client, connect } from "@baton/client";
import { decryptBackup } from "@baton/coordinator/passphrase";
import { type Event, encodeHashes, limits, routes } from "@baton/protocol";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { testAgent } from "../../support/acp-agent.ts";
import { contentOf, dumpOf, filesHolding } from "../../support/canaries.ts";
import { accessibilityFaults, button, openBrowser } from "../../support/clients/browser.ts";
import { Terminal } from "../../support/clients/terminal.ts";
import { type Cluster, startCluster } from "../../support/cluster.ts";
import { eventually } from "../../support/eventually.ts";
import { codeOf, linkAs } from "../../support/link.ts";
import { steps } from "../../support/model/model.ts";
import { bash, begin, ofType, read, runTurn, untilExists } from "../../support/sessions.ts";

const canary = "canary-4f1d9b27c0e8a356";
const sha256 = (text: string) => createHash("sha256").update(text).digest("hex");
let cluster: Cluster;
let member: Client;
let traces = "";
const collector = createServer((request, response) => {
  request.on("data", (bytes) => (traces += bytes.toString("latin1"))).on("end", () => response.end());
});

beforeAll(async () => {
  await once(collector.listen(0, "127.0.0.1"), "listening");
  const env = {
    BATON_LOG_LEVEL: "debug",
    OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: `http://127.0.0.1:${(collector.address() as AddressInfo).port}`,
    OTEL_BSP_SCHEDULE_DELAY: "20",
    OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT: "true",
  };
  cluster = await startCluster({ nodes: { a: [], b: [] }, env, config: { agents: { mine: testAgent("mine") } } });
  member = connect({ token: (await cluster.client.api.users.add({ name: "member" })).token });
  expect((await cluster.baton(["secret", "set", "TOKEN"], { input: `${canary}\n` })).code).toBe(0);
});
afterAll(async () => {
  member.close();
  await cluster.stop();
  collector.close();
});

const outputs = (events: Event[]) => ofType(events, "tool_result").map(({ output }) => output);
const notices = (events: Event[]) => ofType(events, "notice").map(({ message }) => message);

/** What a command sees of a variable, as a hash, since the value itself would be masked. */
async function hashSeen(client: Client, name: string, settings: object = { secrets: [name] }) {
  cluster.model.script = steps({ calls: [bash(`printf %s "$${name}" | sha256sum`)] }, "Done.");
  return outputs(await runTurn(client, "go", { settings }))[0]?.slice(0, 64);
}

test("a value reaches commands, and is in no event, request, file, trace, log, dump or encrypted backup", async () => {
  cluster.model.script = steps(
    { calls: [bash("echo is $TOKEN; for part in $(echo $TOKEN | fold -w 5); do printf %s $part; sleep 0.03; done")] },
    { calls: [bash("for n in {1..5000}; do echo spilled $TOKEN; done >&2; echo $TOKEN | grep --color=always 9b27")] },
    { calls: [bash("echo $TOKEN > ignored"), read("ignored"), bash("rm ignored; printf can")] },
    "Done.",
  );
  const dir = cluster.directory();
  const session = { settings: { secrets: ["TOKEN"] }, workspace: { kind: "fixed", node: "a", dir } } as const;
  const events = await runTurn(cluster.client, "go", session);
  const [split, spilled, , file, last] = outputs(events);
  expect([split, file, last]).toEqual(["is [secret TOKEN]\n[secret TOKEN]", "[secret TOKEN]\n", "can"]);
  expect(spilled).toMatch(/left out.*\n\[secret TOKEN\]\n$/s);
  expect(filesHolding(cluster.homeOf("a"), "spilled [secret TOKEN]")).toHaveLength(1);
  await eventually(() => traces.includes("is [secret TOKEN]"));

  const backup = join(cluster.directory(), "backup");
  expect((await cluster.baton(["backup", backup, "--passphrase", "-"], { input: "open sesame\n" })).code).toBe(0);
  const dump = await dumpOf(cluster.databaseUrl);
  expect(dump).toContain("is [secret TOKEN]");
  const places = {
    traces,
    dump,
    live: ofType(events, "tool_output")
      .map(({ text }) => text)
      .join(""),
    records: JSON.stringify(events),
    model: JSON.stringify(cluster.model.requests.map(({ body }) => body)),
    logs: ["coordinator", "a", "b"].map((name) => cluster.process(name).output).join(),
    backup: readFileSync(backup, "latin1"),
  };
  expect(places.live).toContain("is [secret TOKEN]");
  expect(Object.entries(places).filter(([, text]) => text.includes(canary.slice(-8)))).toEqual([]);
  expect(filesHolding(cluster.root, canary)).toEqual([]);
  expect(dump).not.toMatch(/natsSeeds|"SO[A-Z2-7]{56}"/);
  expect(await contentOf(decryptBackup(createReadStream(backup), async () => "open sesame"))).toContain("TOKEN");

  const { entries } = await cluster.client.api.access.readAudit({});
  expect(entries.filter(({ action }) => action === "secret.read")).toMatchObject([
    { user: "admin", target: "TOKEN", detail: `into session ${events[0]?.sessionId} on a` },
  ]);
});

test("a session gets only the secrets that it names, and a user only their own and the shared ones", async () => {
  const { secrets } = cluster.client.api;
  expect(await hashSeen(cluster.client, "TOKEN", {})).toBe(sha256(""));
  await expect(hashSeen(member, "TOKEN")).rejects.toThrow("There is no secret TOKEN");
  expect(await codeOf(member.api.secrets.set({ name: "X", value: "for all", shared: true }))).toBe("forbidden");

  await secrets.set({ name: "TEAM", value: "first", shared: true });
  await secrets.set({ name: "TEAM", value: "two\nlines\n" });
  expect(await hashSeen(member, "TEAM")).toBe(sha256("two\nlines\n"));
  expect(await codeOf(member.api.secrets.remove({ name: "TEAM" }))).toBe("forbidden");
  await member.api.secrets.set({ name: "TEAM", value: "their own" });
  expect(await hashSeen(member, "TEAM")).toBe(sha256("their own"));
  expect((await member.api.secrets.list()).secrets.map(({ name, owner }) => `${name} ${owner}`)).toEqual([
    "TEAM member",
    "TEAM admin",
  ]);

  // Someone who may write to a session must not be able to add its owner's secrets to it.
  await member.api.secrets.set({ name: "TOKEN", value: "a decoy" });
  const { id } = await cluster.client.create({});
  await cluster.baton(["session", "share", id, "member", "--write"]);
  expect(await codeOf(member.send(id, "/secret TOKEN"))).toBe("forbidden");
  expect(await codeOf(member.create({ resumeSessionId: id, settings: { secrets: ["TOKEN"] } }))).toBe("forbidden");
});

test.each([
  [["A=value"], "value", "name alone"],
  [["A"], Buffer.from([0xc3, 0x28, 0x41, 0x41]), "base64"],
])("`secret set %s` refuses %j", async (args, input, cause) => {
  const { code, stderr } = await cluster.baton(["secret", "set", ...args], { input });
  expect({ code, stderr }).toEqual({ code: 2, stderr: expect.stringContaining(cause) });
});

test("at a terminal the value is not echoed, and a paste keeps its lines", async () => {
  const terminal = await Terminal.open(["secret", "set", "PASTED"], { home: cluster.homeOf("coordinator") });
  onTestFinished(() => terminal.close());
  await terminal.shows("The value of PASTED:");
  await terminal.paste("first line\nsecond line");
  expect(await terminal.shows("exit 0")).not.toContain("line");
  expect(await hashSeen(cluster.client, "PASTED")).toBe(sha256("first line\nsecond line"));
});

test("an outside agent gets only unmasked secrets, and the user is told which it doesn't", async () => {
  await cluster.baton(["secret", "set", "REGION", "--unmasked"], { input: "\ufeffeu\r\n" });
  cluster.model.script = steps({ calls: [bash('echo "<$REGION> <$TOKEN>"')] }, "Done.");
  const settings = { agent: "mine", model: "scripted/test", secrets: ["REGION", "TOKEN"] };
  const events = await runTurn(cluster.client, "go", { settings });
  expect(outputs(events)).toEqual(["<eu> <>\n"]);
  expect(notices(events)).toEqual([expect.stringMatching(/doesn't get the secret TOKEN.*--unmasked/)]);
});

test("a directory's history on its node keeps carried files from someone who may write, too", async () => {
  const dir = cluster.directory();
  mkdirSync(join(dir, ".baton"));
  writeFileSync(join(dir, ".baton/workspace.yaml"), "carry: [.env]");
  cluster.model.script = steps({ calls: [bash("echo KEY=1 > .env")] }, "Done.");
  const [{ sessionId }] = (await runTurn(cluster.client, "go", { workspace: { kind: "fixed", node: "a", dir } })) as [
    Event,
  ];
  await cluster.client.api.sessions.share({ sessionId, user: "member", write: true });
  const paths = async (client: Client) => [...(await client.tree(sessionId, "turn:1")).keys()];
  expect(await paths(cluster.client)).toContain(".env");
  expect(await paths(member)).toEqual([".baton", ".baton/workspace.yaml"]);
  const read = (client: Client, text: string) => codeOf(client.blobs(sessionId).get([sha256(text)]));
  expect([await read(cluster.client, "KEY=1\n"), await read(member, "KEY=1\n")]).toEqual(["ok", "forbidden"]);
  expect(await read(member, "carry: [.env]")).toBe("ok");
});

test("the web app adds and removes a secret", async () => {
  const browser = await openBrowser(cluster.client);
  onTestFinished(browser.close);
  const page = await browser.open("/secrets");
  await button(page, "Add a secret").click();
  await page.getByLabel("Name", { exact: true }).fill("FROM_WEB");
  await page.getByLabel("Value").fill("typed in");
  await button(page, "Store").click();
  await button(page, "Remove FROM_WEB").waitFor();
  expect(await accessibilityFaults(page)).toEqual([]);
  const window = await begin(cluster.client, "/secret FROM_WEB");
  await button(page, "Remove FROM_WEB").click();
  await button(page.getByRole("dialog"), "Remove").click();
  await button(page, "Remove FROM_WEB").waitFor({ state: "detached" });

  cluster.model.script = () => "Done.";
  await window.send("go");
  await window.seen("done");
  expect(notices(window.events)).toEqual([expect.stringContaining("There is no secret FROM_WEB")]);
});

test("secrets and carried files go to the holder and the owner alone, and follow a failover", async () => {
  const dir = cluster.directory();
  const carried = "DB=carried-7c2e91";
  for (const name of [".baton", "many"]) mkdirSync(join(dir, name));
  for (let at = 0; at < limits.prefetch.fromFiles; at++) writeFileSync(join(dir, "many", `${at}`), "");
  const files = {
    ".baton/workspace.yaml": "carry: [.env, .env.local]",
    ".gitignore": ".env\n.env.local",
    ".env": carried,
    ".env.local": "DB=",
    ".env.example": "DB=",
  };
  for (const [name, content] of Object.entries(files)) writeFileSync(join(dir, name), content);
  cluster.model.script = steps(
    { calls: [bash("cp .env copy; : > .baton/workspace.yaml")] },
    { calls: [bash(untilExists("never"))] },
    { calls: [bash('cat .env copy | wc -c; printf %s "$TOKEN" | sha256sum; echo $TOKEN')] },
    ({ results }) => results.join(),
  );
  const flags = ["--send", dir, "--prefer-node", "a", "--permissions", "full", "--secret", "TOKEN"];
  const run = cluster.baton(["run", ...flags, "carry on"]);
  const id = await eventually(
    async () =>
      (await cluster.client.api.sessions.list({ state: "running" })).sessions.find(({ title }) => title === "carry on")
        ?.id,
  );
  await eventually(async () => (await cluster.client.tree(id, "current")).has("copy"));
  const ahead = join(cluster.homeOf("b"), "workspaces", id);
  await eventually(() => existsSync(join(ahead, "many/999")));
  expect(filesHolding(cluster.homeOf("b"), carried)).toEqual([]);

  const [holder, successor] = [linkAs(cluster, "a"), linkAs(cluster, "b")];
  onTestFinished(() => Promise.all([holder.close(), successor.close()]).then(() => {}));
  const { epoch } = (await cluster.client.archive(id)).records.at(-1) as Event;
  const wanted = { holding: { sessionId: id, epoch }, names: ["TOKEN", "PASTED"] };
  expect((await holder.call("readSecrets", wanted)).values).toMatchObject([{ name: "TOKEN" }]);
  expect(await codeOf(successor.call("readSecrets", wanted))).toBe("not_held");
  const chunk = encodeHashes([sha256(carried)]);
  expect(await codeOf(successor.http.post(routes.packs(id, "get-pack"), chunk))).toBe("forbidden");

  await cluster.baton(["session", "share", id, "member"]);
  const viewer = connect({ token: (await cluster.client.api.access.createToken({ role: "viewer" })).token });
  onTestFinished(() => viewer.close());
  for (const reader of [viewer, member]) {
    const paths = [...(await reader.tree(id, "current")).keys()].filter((path) => !path.startsWith("many"));
    expect(paths).toEqual([".baton", ".baton/workspace.yaml", ".env.example", ".gitignore"]);
    expect(await codeOf(reader.blobs(id).get([sha256(carried)]))).toBe("forbidden");
    expect(await codeOf(reader.blobs(id).get([sha256("DB=")]))).toBe("ok");
  }
  expect(await codeOf(cluster.client.blobs(id).get([sha256(carried)]))).toBe("ok");
  expect(await dumpOf(cluster.databaseUrl)).not.toContain(carried);

  await cluster.kill("a");
  expect((await run).stdout).toContain(`${2 * carried.length}\n${sha256(canary)}  -\n[secret TOKEN]`);
});
