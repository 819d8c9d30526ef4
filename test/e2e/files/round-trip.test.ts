import { execFileSync } from "node:child_process";
import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { type Cluster, startCluster } from "../../support/cluster.ts";
import { eventually } from "../../support/eventually.ts";
import { steps } from "../../support/model/model.ts";
import { bash } from "../../support/sessions.ts";

let cluster: Cluster;
beforeAll(async () => {
  const script = steps(({ prompt }) => ({ calls: [bash(prompt)] }), "Done.");
  cluster = await startCluster({ script, localNode: true, nodes: { far: [] } });
});
afterAll(() => cluster.stop());

async function agent(command: string, flags: string[], cwd?: string) {
  const run = await cluster.baton(["run", "--json", "--permissions", "full", ...flags, command], { cwd });
  expect(run.code, run.stderr).toBe(0);
  return JSON.parse(run.stdout.split("\n")[0] ?? "").sessionId as string;
}

const sh = (cwd: string, script: string) =>
  execFileSync("sh", ["-ec", script], { cwd, encoding: "utf8", stdio: "pipe" });
const read = (...path: string[]) => readFileSync(join(...path), "utf8");
const pull = (...args: string[]) => cluster.baton(["files", "pull", ...args]);
const away = (dir: string, command: string) => agent(command, ["--node", "far", "--send", dir]);

function repository() {
  const dir = cluster.directory();
  sh(dir, "git init -b main; git config user.name Test; git config user.email test@example.com");
  sh(dir, "echo 1 > f; git add .; git commit -m first");
  return dir;
}

test("a stash and a tag come home, and are named", async () => {
  const dir = repository();
  sh(dir, "echo mine > f; echo new > untracked");
  const { code, stdout } = await pull(await away(dir, "git stash -u; git tag v1"));
  expect([code, stdout]).toEqual([0, expect.stringMatching(/A stash arrived.*The tag v1 arrived/s)]);
  expect(sh(dir, "git stash pop -q; git tag; cat f untracked")).toBe("v1\nmine\nnew\n");
});

test("a pull asks the node for what a running job has written", async () => {
  const [dir, signals] = [repository(), cluster.directory()];
  const wait = (name: string) => `until [ -e ${signals}/${name} ]; do sleep 0.05; done`;
  const id = await away(dir, `(${wait("go")}; echo done > result; touch ${signals}/written; ${wait("end")}) &`);
  writeFileSync(join(signals, "go"), "");
  await eventually(() => existsSync(join(signals, "written")));
  expect(await pull(id)).toMatchObject({ code: 0, stderr: expect.stringContaining("may still write more") });
  expect(read(dir, "result")).toBe("done\n");
  writeFileSync(join(signals, "end"), "");
});

test("after a failed checkpoint a pull says what is missing, and brings it once it can be had", async () => {
  const dir = repository();
  const id = await away(dir, "echo work > result; truncate -s 5G huge");
  const failed = await pull(id);
  expect(failed).toMatchObject({ code: 1, stderr: expect.stringMatching(/Missing: .* only on far.*huge/) });
  expect(failed.stderr).not.toContain("up to date");
  rmSync(join(cluster.homeOf("far"), "workspaces", id, "huge"));
  expect((await pull(id)).code).toBe(0);
  expect(read(dir, "result")).toBe("work\n");
});

test("no fork or rewind goes to a turn whose checkpoint failed, unless one made up for it before the next", async () => {
  const id = await away(repository(), "echo 1 > result; truncate -s 5G huge");
  const refused = { code: 1, stderr: expect.stringContaining("end of turn 1 failed") };
  expect(await cluster.baton(["fork", id])).toMatchObject(refused);
  await agent("echo 2 > result", ["--session", id]);
  rmSync(join(cluster.homeOf("far"), "workspaces", id, "huge"));
  await cluster.client.checkpoint(id);
  const fork = (await cluster.baton(["fork", id])).stdout.trim();
  expect((await cluster.baton(["files", "cat", fork, "result"])).stdout).toBe("2\n");
  for (const session of [id, fork])
    expect(await cluster.baton(["rewind", session, "--turn", "1", "--yes"])).toMatchObject(refused);
});

test("a fresh clone at the same path gets the work again", async () => {
  const [origin, dir] = [repository(), cluster.directory()];
  const clone = `rm -rf ${dir}; git clone . ${dir}; cp .git/config ${dir}/.git/config`;
  sh(origin, clone);
  const id = await away(dir, "echo 2 > f; git commit -am agent; echo new > loose");
  await pull(id);
  sh(origin, clone);
  expect((await pull(id)).code).toBe(0);
  expect(sh(dir, "git log -1 --format=%s; cat f loose")).toBe("agent\n2\nnew\n");
});

test("work done in a fixed directory before the first move reaches another clone, and a diff says that it lacks it", async () => {
  const [dir, clone] = [repository(), cluster.directory()];
  sh(dir, `git clone . ${clone}`);
  const id = await agent("echo fixed > f; echo new > added", [], dir);
  await cluster.baton(["move", id, "far", "--yes"]);
  expect((await pull(id, clone)).code).toBe(0);
  expect(sh(clone, "cat f added")).toBe("fixed\nnew\n");
  expect(await cluster.baton(["files", "diff", id])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("before it was first moved"),
  });
});

test("after a move home the agent is told of a conflict and of its branch, and a pull goes on reporting", async () => {
  const dir = repository();
  const id = await agent("true", ["--portable"], dir);
  await cluster.baton(["move", id, "far"]);
  await agent("git switch -c side; echo agent > f; git commit -am agent; git tag v1", ["--session", id]);
  writeFileSync(join(dir, "f"), "user\n");
  expect((await cluster.baton(["move", id, "local"])).stderr).toContain("Conflict in f");
  await agent("true", ["--session", id]);
  expect(JSON.stringify(cluster.model.requests.at(-1)?.body)).toMatch(
    /user's own directory.*Conflict in f.*f\.baton-theirs.*the agent is on side, and you are on main.*tag v1/,
  );
  expect(await pull(id)).toMatchObject({ code: 1, stdout: expect.stringContaining("Conflict in f") });
});

test("a move home keeps a copy of commits that have no repository to go to", async () => {
  const dir = repository();
  const id = await agent("true", ["--portable"], dir);
  await cluster.baton(["move", id, "far"]);
  await agent("git commit --allow-empty -m agent", ["--session", id]);
  rmSync(join(dir, ".git"), { recursive: true });
  const [, copy = ""] = /They are in (.+)\./.exec((await cluster.baton(["move", id, "local"])).stderr) ?? [];
  expect(sh(copy, "git log --format=%s")).toBe("agent\nfirst\n");
});

test("a clone that replaces a directory which the session works in gets the work", async () => {
  const [origin, dir] = [repository(), cluster.directory()];
  sh(origin, `git clone . ${dir}`);
  const id = await agent("echo 2 > f", ["--portable"], dir);
  sh(origin, `rm -rf ${dir}; git clone . ${dir}`);
  expect([(await pull(id)).code, read(dir, "f")]).toEqual([0, "2\n"]);
});

test("a viewer can pull, and pull again", async () => {
  const id = await agent("echo 1 > f", ["--scratch"]);
  const { token } = await cluster.client.api.access.createToken({ name: "viewer", role: "viewer" });
  const [dir, home] = [cluster.directory(), cluster.directory()];
  const asViewer = () =>
    cluster.baton(["files", "pull", id, dir], { home, env: { BATON_URL: cluster.url, BATON_TOKEN: token } });
  expect((await asViewer()).code).toBe(0);
  await agent("echo 2 > f", ["--session", id]);
  expect([(await asViewer()).code, read(dir, "f")]).toEqual([0, "2\n"]);
});

test("--send given twice is refused", async () => {
  const flags = ["--send", cluster.directory(), "--send", cluster.directory()];
  expect(await cluster.baton(["run", ...flags, "true"])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("only once"),
  });
});
