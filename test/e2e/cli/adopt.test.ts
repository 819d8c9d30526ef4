import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { existsSync, mkdirSync, readdirSync, readFileSync, utimesSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { dirname, join } from "node:path";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { type Cluster, startCluster } from "../../support/cluster.ts";
import { runTurn } from "../../support/sessions.ts";

// No real agent runs here. `npm run test:agents` adopts conversations that they wrote, and resumes them.

let cluster: Cluster;
beforeAll(async () => {
  cluster = await startCluster({ localNode: true, nodes: { server: [] } });
});
afterAll(() => cluster.stop());

function write(path: string, text: string, mode = 0o644) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, text, { mode });
}

const lines = (...values: object[]) => values.map((value) => `${JSON.stringify(value)}\r\n`).join("");
const uuid = (digit: string) => "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx".replaceAll("x", digit);

function laptop() {
  const [HOME, cwd] = [cluster.directory(), cluster.directory()];
  write(join(cwd, "a.txt"), "mine");
  const folder = join(HOME, ".claude/projects", cwd.replace(/[^a-zA-Z0-9]/g, "-"));
  const said = (type: string, uuid: string, parentUuid: string | null, content: unknown) => ({
    ...{ type, uuid, parentUuid, cwd, timestamp: "2026-01-01T00:00:00Z" },
    message: { id: type === "assistant" ? `reply-${uuid[0]}` : undefined, content },
  });
  const call = (id: string) => [{ type: "tool_use", id, name: "Bash", input: { command: `run ${id}` } }];
  const conversation = lines(
    said("user", "a", null, [
      { type: "text", text: "<system-reminder>x</system-reminder>" },
      { type: "text", text: "Fix it" },
    ]),
    said("assistant", "b1", "a", call("one")),
    said("assistant", "b2", "b1", call("two")),
    said("user", "c1", "b1", [{ type: "tool_result", tool_use_id: "one", content: "a\0b", is_error: true }]),
    said("user", "c2", "b2", [{ type: "tool_result", tool_use_id: "two", content: "fine" }]),
    said("user", "d", "c2", "Rewound"),
    said("user", "e", "c2", "Go on"),
    said("assistant", "f", "e", call("three")),
  );
  write(join(folder, `${uuid("1")}.jsonl`), `\uFEFF${conversation}{"half`);
  write(join(folder, `${uuid("2")}.jsonl`), lines({ ...said("user", "a", null, "Elsewhere"), cwd: "/other" }));
  write(join(HOME, ".claude/.credentials.json"), "{}");
  const rollout = join(HOME, `.codex/sessions/2026/01/01/rollout-${uuid("3")}.jsonl`);
  const message = { type: "message", role: "user", content: [{ type: "input_text", text: "Older" }] };
  write(
    rollout,
    lines({ type: "session_meta", payload: { id: uuid("3"), cwd } }, { type: "response_item", payload: message }),
  );
  utimesSync(rollout, 1, 1);
  const env = { HOME, CLAUDE_CONFIG_DIR: "", CODEX_HOME: "", GEMINI_CLI_HOME: "", XDG_DATA_HOME: "" };
  return { cwd, adopt: (...args: string[]) => cluster.baton(["adopt", ...args], { cwd, env }) };
}

test("the newest conversation of this directory becomes a session, and the directory is copied only by consent", async () => {
  const { adopt } = laptop();
  const refused = await adopt("--node", "server");
  expect([refused.code, refused.stderr]).toEqual([
    2,
    expect.stringMatching(/claude.*Fix it\n.*codex.*Older\n.*Add --yes/),
  ]);
  expect((await cluster.client.api.sessions.list({})).sessions).toEqual([]);

  const { stdout, stderr } = await adopt("--node", "server", "--yes");
  expect(stderr).toMatch(/`baton agent (install|login) claude` on server.*only coordinator is on this machine/s);
  const { session, records } = await cluster.client.archive(stdout.trim());
  expect(session).toMatchObject({ title: "Fix it", state: "idle", turn: 2, settings: { agent: "claude" } });
  expect(records).toMatchObject([
    { type: "user_message", text: "Fix it", turn: 1 },
    { type: "assistant_message", agent: "claude" },
    { name: "bash", input: { command: "run one" } },
    { name: "bash", input: { command: "run two" } },
    { status: "error", output: "a\0b" },
    { status: "success", output: "fine" },
    { type: "done" },
    { type: "user_message", text: "Go on", turn: 2 },
    { type: "assistant_message" },
    { name: "bash" },
    { status: "unknown" },
    { type: "done" },
  ]);
  const files = async (tree: string) =>
    [...(await cluster.client.tree(session.id, tree)).values()]
      .filter(({ kind }) => kind === "file")
      .map(({ path }) => path)
      .sort();
  expect(await files("agent")).toEqual(["claude.json", `claude/projects/session/${uuid("1")}.jsonl`]);
  expect(await files("current")).toEqual(["a.txt"]);

  // The log alone is enough for another agent to go on from.
  await runTurn(cluster.client, "And now?", { resumeSessionId: session.id, settings: { agent: "baton" } });
  expect(JSON.stringify(cluster.model.requests.at(-1)?.messages)).toMatch(/Fix it.*run two.*fine.*And now/);
  const late = cluster.client.api.sessions.import({ sessionId: session.id, afterTurn: 3, turns: [{ prompt: "x" }] });
  await expect(late).rejects.toThrow("before a session's first prompt");
});

test("an id chooses another, which stays in its directory where no other node is named", async () => {
  const { adopt, cwd } = laptop();
  const { stdout, stderr } = await adopt("333");
  expect(stderr).not.toContain("coordinator");
  const session = await cluster.client.api.sessions.get({ sessionId: stdout.trim() });
  expect(session).toMatchObject({
    title: "Older",
    settings: { agent: "codex" },
    workspace: { kind: "fixed", dir: cwd },
  });
  expect(await adopt("--agent", "claude", "333")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("no conversation"),
  });
});

test("an import can be repeated, and can't leave a gap", async () => {
  const { id: sessionId } = await cluster.client.create({});
  const add = (afterTurn: number) =>
    cluster.client.api.sessions.import({ sessionId, afterTurn, turns: [{ prompt: "x" }] });
  expect([await add(0), await add(0), await add(1)].map(({ head }) => head)).toEqual([2, 2, 4]);
  await expect(add(5)).rejects.toThrow("has 2 turns");
});

test("an install appears whole or not at all, with a Node whose checksum is right", async () => {
  const [home, bin, release] = [cluster.directory(), cluster.directory(), cluster.directory()];
  const name = `node-v24.16.0-${process.platform}-${process.arch}`;
  write(join(release, name, "bin/node"), "#!/bin/sh\n", 0o755);
  const archive = execFileSync("tar", ["-czf", "-", name], { cwd: release });
  let sum = "wrong";
  const mirror = createServer(({ url }, response) =>
    response.end(url?.endsWith(".txt") ? `${sum}  ${name}.tar.gz\n` : archive),
  );
  await once(mirror.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void mirror.close());
  const BATON_NODE_MIRROR = `http://127.0.0.1:${(mirror.address() as AddressInfo).port}`;
  const env = { HOME: home, CODEX_HOME: "", PATH: `${bin}:/usr/bin:/bin`, BATON_NODE_MIRROR };
  const install = (npm: string) => {
    write(join(bin, "npm"), `#!/bin/sh\n${npm}\n`, 0o755);
    return cluster.baton(["agent", "install", "codex"], { home, env });
  };
  const programs = join(home, "agents/programs");
  const needsNode = process.versions.node.localeCompare("22.15", "en", { numeric: true }) < 0;
  if (needsNode) expect((await install("exit 0")).stderr).toContain("published checksum");
  sum = createHash("sha256").update(archive).digest("hex");
  expect(await install("echo no network >&2; exit 1")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("no network"),
  });
  expect(readdirSync(programs)).toEqual(needsNode ? ["node"] : []);

  const dist = "node_modules/@agentclientprotocol/codex-acp/dist";
  const done = await install(`mkdir -p ${dist} && echo "$@" > ${dist}/index.js`);
  expect(done).toMatchObject({ code: 0, stderr: expect.stringContaining("baton agent login codex") });
  expect(readFileSync(join(programs, "codex", dist, "index.js"), "utf8")).toContain("--ignore-scripts");
  expect([(await install("exit 1")).code, existsSync(join(programs, "node/bin/node"))]).toEqual([0, needsNode]);
});
