import { writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll } from "vitest";
import { testAgent } from "../../support/acp-agent.ts";
import { type Cluster, startCluster } from "../../support/cluster.ts";
import { modelKey, type ScriptRequest, type Step } from "../../support/model/model.ts";
import type { Window } from "../../support/sessions.ts";

export const canary = "canary-in-a-login-file";
export const envCanary = "canary-in-a-variable";
export const latePath = join(tmpdir(), `baton-late-agent-${process.pid}`);
export let cluster: Cluster;

/** Starts `cluster` for a file: two nodes, and agents with different abilities and faults. */
export function setUpAgents() {
  beforeAll(async () => {
    const env = { TEST_AGENT_KEY: envCanary };
    const agents = {
      mine: testAgent("mine", { env }),
      loader: testAgent("loader", { flags: ["--load"] }),
      forgetful: testAgent("forgetful", { flags: ["--forgetful"] }),
      impatient: testAgent("impatient", { stall_seconds: 3 }),
      stranger: testAgent("stranger", { env: { TEST_AGENT_LOGIN: "/nowhere" } }),
      missing: { command: "no-such-program" },
      late: testAgent("late", { command: latePath }),
    };
    cluster = await startCluster({ nodes: {}, config: { agents, cluster: { lease_seconds: 2 } } });
    const login = join(cluster.directory(), "login.json");
    writeFileSync(login, JSON.stringify({ url: `${cluster.model.url}/v1`, key: modelKey, refreshToken: canary }));
    await Promise.all(["a", "b"].map((name) => cluster.join(name, [], { env: { TEST_AGENT_LOGIN: login } })));
  });
  afterAll(() => cluster.stop());
}

export const using = (agent: string, settings = {}, preferNode = "a") => ({
  settings: { agent, ...settings },
  placement: { preferNode },
});
export const lastRequest = () => cluster.model.requests.at(-1) as ScriptRequest;
export const sent = (request = lastRequest()) => JSON.stringify(request.body.messages);
export const whoAsked = (request: ScriptRequest) => /You are (\w+)\./.exec(sent(request))?.[1] ?? "baton";
export const agentPid = () => Number(lastRequest().headers["x-agent-pid"]);
export const shape = (window: Window) => window.records.map(({ type }) => type).filter((type) => type !== "checkpoint");

/** Answers the requests from now on with these steps, and then with "Done." */
export function play(...steps: Step[]) {
  cluster.model.requests.length = 0;
  cluster.model.script = () => steps.shift() ?? "Done.";
}

/** A command that leaves a daemon, prints its pid, and never ends. */
export const lingers = (marks: string) => `echo ran >> ${marks}; setsid sleep 600 & echo pid $! started; sleep 600`;
export async function daemonOf(window: Window) {
  await window.prints("started");
  const output = window.all("tool_output").map(({ text }) => text);
  return Number(/pid (\d+)/.exec(output.join(""))?.[1]);
}
