import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { type AddressInfo, createServer, connect as dial, type Socket } from "node:net";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { type Client, connect, forward, type ShellOptions } from "@baton/client";
import { limits } from "@baton/protocol";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { sleeper } from "../../../packages/tools/src/testing.ts";
import { Terminal } from "../../support/clients/terminal.ts";
import { type Cluster, startCluster } from "../../support/cluster.ts";
import { eventually } from "../../support/eventually.ts";
import { steps } from "../../support/model/model.ts";
import { bash, begin, untilExists, Window } from "../../support/sessions.ts";

let cluster: Cluster;
/** One for each coordinator. A node connects through one of them, so the other must pass the stream on. */
let clients: Client[];
beforeAll(async () => {
  cluster = await startCluster({ coordinators: 2, nodes: { a: [], b: [] }, config: { cluster: { lease_seconds: 4 } } });
  clients = cluster.urls.map((url) => connect({ token: cluster.token, url }));
});
afterAll(() => {
  for (const client of clients) client.close();
  return cluster.stop();
});

const onA = { placement: { preferNode: "a" } };
const sha = (bytes: Uint8Array) => createHash("sha256").update(bytes).digest("hex");

async function run(client: Client, id: string, options: ShellOptions, input?: Uint8Array) {
  const shell = await client.shell(id, options);
  if (input) void shell.write(input);
  if (!options.terminal) shell.endInput();
  const output = { stdout: [] as Uint8Array[], stderr: [] as Uint8Array[] };
  for await (const { from, bytes } of shell) output[from].push(bytes);
  const bytes = Buffer.concat(output.stdout);
  return { status: shell.status, bytes, stdout: String(bytes), stderr: String(Buffer.concat(output.stderr)) };
}

async function listen(serve: (socket: Socket) => void) {
  const server = createServer({ allowHalfOpen: true }, (socket) => serve(socket.on("error", () => {})));
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  return (server.address() as AddressInfo).port;
}

test("a command gets its arguments, streams and status; its edits are stored, and the agent is told", async () => {
  const window = await begin(cluster.client, "", onA);
  const script = 'cat /dev/stdin > "$1"; echo out; echo err > /dev/stderr; exit 3';
  const args = ["shell", window.id.slice(0, 8), "--", "sh", "-c", script, "sh", "it's a file"];
  expect(await cluster.baton(args, { input: "mine" })).toEqual({ code: 3, stdout: "out\n", stderr: "err\n" });
  expect([...(await cluster.client.tree(window.id, "current")).keys()]).toEqual(["it's a file"]);

  cluster.model.script = () => "Noted.";
  await window.send("hello");
  await window.seen("done");
  expect(JSON.stringify(cluster.model.requests.at(-1)?.body).match(/has worked in a shell/g)).toHaveLength(1);
  await window.becomes(({ state, hasBackground }) => state === "idle" && !hasBackground);
});

test("bytes arrive whole both ways through either coordinator, also while a turn runs", async () => {
  const go = join(cluster.directory(), "go");
  cluster.model.script = steps({ calls: [bash(untilExists(go))] }, "Done.");
  const window = await begin(cluster.client, "go", onA);
  await window.prints("started");
  const input = randomBytes(3 * limits.streams.windowBytes);
  for (const client of clients) {
    expect(sha((await run(client, window.id, { command: "cat" }, input)).bytes)).toBe(sha(input));

    const late = new Window(client, window.id);
    onTestFinished(() => late.close());
    await late.prints("started");
  }
  writeFileSync(go, "");
  await window.seen("done");
  expect(
    window
      .all("tool_output")
      .map(({ text }) => text)
      .join(""),
  ).toMatch(/^started\n(finished\n)?$/);
  expect(JSON.stringify(cluster.model.requests.at(-1)?.body)).toContain("has worked in a shell");
});

test("a terminal has its size, follows a resize, passes Ctrl-C, and runs a full-screen program", async () => {
  const { id } = await begin(cluster.client, "", onA);
  const terminal = await Terminal.open(["shell", id], {
    home: cluster.directory(),
    env: { BATON_TOKEN: cluster.token },
  });
  onTestFinished(() => terminal.close());
  await terminal.shows("on a. Ctrl-D leaves.");
  await terminal.enter("stty size; echo é-$((6 * 7))");
  await terminal.shows(/24 80\né-42/);
  await terminal.resize(100, 30);
  await terminal.enter("until stty size | grep '30 100'; do sleep 0.02; done");
  await terminal.shows(/^30 100$/m);

  const { sleep, count } = sleeper();
  await terminal.enter(sleep);
  await eventually(() => count() === 1);
  await terminal.press("C-c");
  await eventually(() => count() === 0);

  await terminal.enter(
    String.raw`stty -opost; printf '\e[?1049h\e[5;10Hup\ndown'; read -r; printf '\e[?1049l'; stty opost`,
  );
  await terminal.shows(/^ {9}up\n {11}down$/m);
  await terminal.press("Enter");
  await terminal.shows("é-42");
  await terminal.enter("exit 7");
  await terminal.shows(/exit\nexit 7\n/);
});

test("a terminal loses neither a long paste nor the end of its output", async () => {
  const { id } = await begin(cluster.client, "", onA);
  const terminal = { columns: 80, rows: 24 };
  const paste = Buffer.from(`${"x".repeat(99)}\n`.repeat(3000));
  const command = `head -c ${paste.length} > /tmp/$$.paste; wc -c < /tmp/$$.paste; rm /tmp/$$.paste; seq 50000`;
  const { stdout, status } = await run(
    cluster.client,
    id,
    { command: command.replaceAll("/tmp/", ""), terminal },
    paste,
  );
  expect([status, stdout.includes(`${paste.length}\r\n1\r\n`), stdout.slice(-14)]).toEqual([
    0,
    true,
    "49999\r\n50000\r\n",
  ]);
});

test("/ps lists background commands and shells, shows output, and ends them", async () => {
  const [job, left] = [sleeper(), sleeper()];
  cluster.model.script = steps(
    { calls: [bash(`printf '10%%\\rready\\n'; ${job.sleep}`, { background: true })] },
    "Ok.",
  );
  const window = await begin(cluster.client, "go", onA);
  await window.seen("done");
  expect(await run(cluster.client, window.id, { command: `${left.sleep} &` })).toMatchObject({ status: 0 });

  const { processes } = await cluster.client.api.processes.list({ sessionId: window.id });
  expect(processes).toMatchObject([
    { isShell: false, ending: "" },
    { isShell: true, ending: "" },
  ]);
  const [command, shell] = processes.map(({ id }) => id);
  expect((await window.send("/ps")).message).toMatch(
    new RegExp(`^${command} +Running for .*\n${shell} .*a user's shell`),
  );
  expect((await window.send(`/ps ${command}`)).message).toMatch(/\nready$/);
  expect((await window.send(`/ps kill ${command}`)).message).toContain("Killed by SIGTERM");
  await window.send(`/ps kill ${shell}`);
  expect([job.count(), left.count()]).toEqual([0, 0]);
  await expect(window.send("/ps p0")).rejects.toThrow("no background command p0");
  await window.becomes(({ hasBackground }) => !hasBackground);
});

test("a forward carries half-closed connections, and a reader that stalls stops the writer", async () => {
  const { id } = await begin(cluster.client, "", onA);
  await run(cluster.client, id, { command: "true" });
  const port = await listen(async (socket) => {
    const hash = createHash("sha256");
    socket.on("data", (chunk) => hash.update(chunk)).on("end", () => socket.end(hash.digest("hex")));
  });
  const input = randomBytes(3 * limits.streams.windowBytes);
  for (const client of clients) {
    const { localPort, close } = await forward(client, id, { port, localPort: 0 });
    onTestFinished(close);
    expect(String(await buffer(dial(localPort, "127.0.0.1").end(input)))).toBe(sha(input));
  }

  const total = 256 << 20;
  let source: Socket | undefined;
  const flood = await listen((socket) => {
    source = socket;
    socket.end(Buffer.alloc(total));
  });
  const { stream } = await cluster.client.openPort(id, flood);
  stream.openWindow(1 << 20);
  let received = 0;
  while (received < 1 << 20) received += ((await stream.read()).value as Uint8Array).length;
  await run(cluster.client, id, { command: "true" });
  expect(source?.writableFinished).toBe(false);
  stream.close();
  await eventually(() => source?.destroyed);
});

test("revoking a token ends its shell, with all that it started, and its forward; the audit has both", async () => {
  const { id } = await begin(cluster.client, "", onA);
  const { token } = await cluster.client.api.access.createToken({ name: "short-lived", role: "operator" });
  const env = { BATON_TOKEN: token };
  const { sleep, count } = sleeper();
  const shell = cluster.spawn(["shell", id, "--", `setsid ${sleep} & ${sleep}`], { env });
  await eventually(() => count() === 2);
  const port = await listen((socket) => socket.write("hello"));
  const forwarding = cluster.spawn(["forward", id, `0:${port}`], { env });
  await forwarding.waitFor("Ctrl-C");
  const socket = dial(Number(/:(\d+) to/.exec(forwarding.stdout)?.[1]), "127.0.0.1");
  await once(socket, "data");
  const broken = once(socket, "error");

  await cluster.baton(["token", "revoke", "short-lived"]);
  for (const running of [shell, forwarding]) {
    expect(await running.result).toMatchObject({ code: 1, stderr: expect.stringContaining("was revoked") });
  }
  await broken;
  await eventually(() => count() === 0);
  const audit: Record<string, string>[] = JSON.parse((await cluster.baton(["audit", "--json"])).stdout);
  expect(audit.filter(({ target }) => target === id)).toMatchObject([
    { action: "session.shell", detail: expect.stringContaining(sleep) },
    { action: "session.forward", detail: `port ${port}` },
  ]);
});

test("a read-only session has neither, and withdrawing a share ends a shell", async () => {
  const window = await begin(cluster.client, "", onA);
  const sessionId = window.id;
  const ann = connect({ token: (await cluster.client.api.users.add({ name: "ann" })).token });
  onTestFinished(() => ann.close());
  await cluster.client.api.sessions.share({ sessionId, user: "ann", write: true });
  const output = (await ann.shell(sessionId))[Symbol.asyncIterator]();
  await cluster.client.api.sessions.unshare({ sessionId, user: "ann" });
  await expect(output.next()).rejects.toThrow("There is no session");

  await window.send("/permissions read-only");
  await window.becomes(({ state, hasBackground }) => state === "idle" && !hasBackground);
  await expect(cluster.client.shell(sessionId)).rejects.toThrow("The session is read-only");
  await expect(forward(cluster.client, sessionId, { port: 1 })).rejects.toThrow("The session is read-only");
});

test.skipIf(process.platform !== "linux")(
  "in the sandbox a shell is confined, and a forward sees only the session's ports",
  async () => {
    const { id } = await begin(cluster.client, "", { ...onA, settings: { permissions: "sandboxed" } });
    const command = `tty; ls ${cluster.homeOf("a")}; touch /usr/outside || echo refused`;
    const { stdout } = await run(cluster.client, id, { command, terminal: { columns: 200, rows: 24 } });
    expect(stdout).toMatch(/^\/dev\/pts\/0\r\n.*refused/s);
    expect(stdout).not.toContain("node.json");

    const port = await listen((socket) => socket.end("the node's"));
    await expect(cluster.client.openPort(id, port)).rejects.toThrow(`Nothing listens on port ${port}`);
    const server = `net.createServer({ allowHalfOpen: true }, (s) => s.resume().on("end", () => s.end("its own"))).listen(${port}, () => console.log("up"))`;
    const serving = (await cluster.client.shell(id, { command: `node -e '${server}'` }))[Symbol.asyncIterator]();
    onTestFinished(async () => void (await serving.return(undefined)));
    await serving.next();
    const { localPort, close } = await forward(cluster.client, id, { port, localPort: 0 });
    onTestFinished(close);
    expect(String(await buffer(dial(localPort, "127.0.0.1").end("hello")))).toBe("its own");
  },
);

test("a move ends a shell and keeps its edits, and after a failover a shell and a forward follow", async () => {
  const window = await begin(cluster.client, "", onA);
  const shell = await cluster.client.shell(window.id, { command: "echo kept > file; echo written; sleep 100" });
  const output = shell[Symbol.asyncIterator]();
  await output.next();
  const errors: string[] = [];
  const unused = await listen(() => {});
  const port = await listen((socket) => socket.end("served"));
  const { localPort, close } = await forward(cluster.client, window.id, {
    port,
    localPort: 0,
    onError: ({ message }) => errors.push(message),
  });
  onTestFinished(close);
  await window.send("/move b");
  await expect(output.next()).rejects.toThrow("The session has left a.");
  await window.becomes(({ node, state }) => node === "b" && state === "idle");
  expect((await cluster.client.openPort(window.id, unused, { checkOnly: true })).node).toBe("b");

  await cluster.kill("b");
  expect(await run(cluster.client, window.id, { command: "cat file" })).toMatchObject({ stdout: "kept\n" });
  expect(await window.session()).toMatchObject({ node: "a" });
  expect([String(await buffer(dial(localPort, "127.0.0.1"))), errors]).toEqual(["served", []]);
});
