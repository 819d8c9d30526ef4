import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { batonPath } from "../support/baton.ts";
import { startCluster } from "../support/cluster.ts";
import { eventually } from "../support/eventually.ts";
import { bash } from "../support/sessions.ts";
import { acpx, recentNode } from "./installed.ts";

test("acpx drives `baton acp`: new, prompt, permissions, list, load and cancel", async () => {
  const cluster = await startCluster({
    embedded: true,
    script: ({ prompt, round, results }) => (round === 0 ? { calls: [bash(prompt)] } : `Got: ${results.join().trim()}`),
  });
  onTestFinished(() => cluster.stop());
  const cwd = cluster.directory();
  const env = { ...process.env, HOME: cluster.directory(), BATON_HOME: cluster.homeOf("coordinator") };
  const agent = ["--agent", `${process.execPath} ${batonPath} acp --permissions ask`, "--ttl", "1"];
  const run = (...args: string[]) =>
    promisify(execFile)(recentNode(), [acpx.script, ...agent, ...args], { cwd, env }).then(
      ({ stdout }) => stdout,
      ({ stdout, stderr }) => `${stdout}${stderr}`,
    );
  const newest = async () => (await cluster.client.api.sessions.list({})).sessions[0];

  expect(await run("--approve-all", "--format", "quiet", "exec", "echo one | tee a.txt")).toBe("Got: one\n");
  expect(await run("--deny-all", "exec", "echo two > a.txt")).toMatch(/Got: .*not approved/);
  expect(readFileSync(join(cwd, "a.txt"), "utf8")).toBe("one\n");

  // Each of these starts `baton acp` anew, which must take the session up again.
  await run("sessions", "new");
  expect(await run("--approve-all", "prompt", "echo three | tee b.txt")).toContain("Got: three");
  const session = await newest();
  expect(await run("sessions", "list")).toContain(session?.id);
  const waiting = run("--approve-all", "prompt", "touch started; sleep 600");
  await eventually(() => readFileSync(join(cwd, "started")));
  await run("cancel");
  expect(await waiting).toContain("cancelled");
  expect(await newest()).toMatchObject({ id: session?.id, turn: 2, lastDone: "stopped" });
});
