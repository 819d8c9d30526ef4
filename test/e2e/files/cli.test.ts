import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { type Cluster, startCluster } from "../../support/cluster.ts";
import { steps } from "../../support/model/model.ts";
import { bash } from "../../support/sessions.ts";

let cluster: Cluster;
beforeAll(async () => {
  const script = steps(({ prompt }) => ({ calls: [bash(prompt)] }), "Done.");
  cluster = await startCluster({ script, localNode: true, nodes: { a: [] } });
});
afterAll(() => cluster.stop());

/** Has the agent run a command, and returns its session's id. */
async function agent(command: string, flags: string[], cwd?: string) {
  const { code, stdout, stderr } = await cluster.baton(["run", "--json", "--permissions", "full", ...flags, command], {
    cwd,
  });
  expect(code, stderr).toBe(0);
  return { id: JSON.parse(stdout.split("\n")[0] ?? "").sessionId as string, stderr };
}

function project() {
  const dir = cluster.directory();
  writeFileSync(join(dir, "f.txt"), "1\n2\n3\n4\n5\n");
  return { dir, file: join(dir, "f.txt"), text: () => readFileSync(join(dir, "f.txt"), "utf8") };
}

const replace = (from: string, to: string) => `sed 's/${from}/${to}/' f.txt > t && mv t f.txt`;

test("a sent directory is diffed and pulled, keeping the user's edits", async () => {
  const { dir, file, text } = project();
  writeFileSync(join(dir, ".gitignore"), "secret\n");
  writeFileSync(join(dir, "secret"), "s");
  const { id, stderr } = await agent(replace("1", "one"), ["--send", dir, "--node", "a"]);
  expect(stderr).toMatch(/Sent 2 files.*Staying behind: secret/s);
  expect((await cluster.baton(["files", "diff", id])).stdout).toBe(
    "--- a/f.txt\n+++ b/f.txt\n@@ -1,4 +1,4 @@\n-1\n+one\n 2\n 3\n 4\n",
  );

  writeFileSync(file, "1\n2\n3\n4\nfive\n");
  expect(await cluster.baton(["files", "pull", id, "--dry-run"])).toMatchObject({
    code: 0,
    stdout: "merged   f.txt\n",
  });
  expect(text()).toBe("1\n2\n3\n4\nfive\n");
  expect((await cluster.baton(["files", "pull", id])).code).toBe(0);
  expect(text()).toBe("one\n2\n3\n4\nfive\n");

  await agent(replace("one", "agent"), ["--session", id]);
  writeFileSync(file, "user\n");
  expect(await cluster.baton(["files", "pull", id])).toMatchObject({
    code: 1,
    stdout: expect.stringContaining("Conflict in f.txt"),
  });
  expect(await cluster.baton(["files", "pull", id])).toMatchObject({
    code: 1,
    stdout: expect.stringContaining("Conflict in f.txt"),
  });
  rmSync(`${file}.baton-theirs`);
  expect(await cluster.baton(["files", "pull", id])).toMatchObject({ code: 0, stdout: "" });
  expect(text()).toBe("user\n");
});

test("another directory gets everything, and then has a base of its own", async () => {
  const { id } = await agent("echo 1 > f.txt", ["--scratch"]);
  expect(await cluster.baton(["files", "pull", id])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("Name a directory"),
  });
  const copy = join(cluster.directory(), "new copy");
  await cluster.baton(["files", "pull", id, copy]);
  await agent(replace("1", "2"), ["--session", id]);
  expect(await cluster.baton(["files", "pull", id, copy])).toMatchObject({ code: 0 });
  expect(readFileSync(join(copy, "f.txt"), "utf8")).toBe("2\n");
});

test("a directory of the same path that was sent from elsewhere is not the default", async () => {
  const { id } = await cluster.client.create({ workspace: { kind: "scratch", dir: project().dir } });
  expect(await cluster.baton(["files", "pull", id])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("on another machine"),
  });
});

test("a piped patch says what it leaves out", async () => {
  const { id } = await agent("printf 'caf\\351' > old.txt", ["--scratch"]);
  expect((await cluster.baton(["files", "diff", id])).stderr).toContain("leaves out 1 changed file");
});

test("a fixed directory moves with consent, and its changes come home", async () => {
  const { dir, text } = project();
  const { id } = await agent("true", [], dir);
  expect((await cluster.baton(["files", "diff", id])).stderr).toContain("in place");
  expect((await cluster.baton(["session", "show", id])).stdout).toContain("its directory is fixed on local");
  expect(await cluster.baton(["move", id, "a"])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("Add --yes"),
  });
  expect(await cluster.baton(["move", id, "a", "--yes"])).toMatchObject({
    code: 0,
    stdout: "The session is now on a.\n",
  });

  await agent(replace("1", "far"), ["--session", id]);
  expect(text()).toMatch(/^1\n/);
  expect((await cluster.baton(["move", id, "local"])).code).toBe(0);
  expect(text()).toMatch(/^far\n/);
  expect(await cluster.baton(["files", "pull", id])).toMatchObject({
    code: 0,
    stderr: expect.stringContaining("nothing to pull"),
  });
});

test("a running session moves between rounds, and its trace shows both nodes", async () => {
  const { script } = cluster.model;
  cluster.model.script = ({ body, round }) =>
    JSON.stringify(body).includes("on the node a ") ? "Arrived." : { calls: [bash(`sleep 0.2; echo ${round}`)] };
  const id = (
    await cluster.baton([
      "run",
      "--detach",
      "--prefer-node",
      "local",
      "--permissions",
      "full",
      "--max-rounds",
      "500",
      "go",
    ])
  ).stdout.trim();
  expect((await cluster.baton(["move", id, "a"])).stdout).toBe("The session is now on a.\n");
  await cluster.baton(["watch", id, "--until-idle"]);
  cluster.model.script = script;
  expect((await cluster.baton(["trace", id])).stdout).toMatch(
    /completed.*\nlocal +bash sleep.*█.*\na +move local to a.*\na +model/s,
  );
});
