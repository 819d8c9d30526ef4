// What Baton adds to an agent's start-up: `npm run test:agents -- --mode bench`.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { Readable, Writable } from "node:stream";
import * as acp from "@agentclientprotocol/sdk";
import { knownAgents, requireProgram } from "@baton/executor/known-agents";
import { describe, expect, test } from "vitest";
import { ofType, runTurn } from "../support/sessions.ts";
import { Fixture } from "./fixture.ts";
import { installHome } from "./installed.ts";

const runs = 5;
const acpArguments: Record<string, string[]> = { opencode: ["acp"], gemini: ["--acp"] };
const median = (values: number[]) => Math.round(values.toSorted((a, b) => a - b)[values.length >> 1] ?? 0);

describe.each(knownAgents)("$name", ({ name, program }) => {
  const it = new Fixture(name as Fixture["agent"]);

  /** From the start of `work` until the model is first asked. */
  async function time(work: (cwd: string) => Promise<void>) {
    it.requests = [];
    const startMs = performance.now();
    await work(it.cluster.directory());
    return (it.requests[0]?.atMs ?? Number.NaN) - startMs;
  }

  async function alone(cwd: string) {
    const env = { ...process.env, ...it.envOf("server") };
    const { command, args } = await requireProgram(program, { home: installHome, env });
    const child = spawn(command, [...args, ...(acpArguments[name] ?? [])], {
      cwd,
      env,
      stdio: ["pipe", "pipe", "ignore"],
      detached: true,
    });
    const stream = acp.ndJsonStream(Writable.toWeb(child.stdin), Readable.toWeb(child.stdout) as ReadableStream);
    const { agent } = acp.client().connect(stream);
    await agent.request("initialize", { protocolVersion: 1 });
    const { sessionId } = await agent.request("session/new", { cwd, mcpServers: [] });
    await agent.request("session/prompt", { sessionId, prompt: [{ type: "text", text: "Hello" }] });
    process.kill(-(child.pid as number), "SIGKILL");
    await once(child, "exit");
  }

  async function inBaton(dir: string) {
    const { client } = it.cluster;
    const events = await runTurn(client, "Hello", {
      settings: { agent: name },
      workspace: { kind: "fixed", node: "server", dir },
    });
    expect(ofType(events, "done")).toMatchObject([{ reason: "completed" }]);
    await client.api.sessions.delete({ sessionId: events[0]?.sessionId });
  }

  test("start-up", async () => {
    const pairs: [number, number][] = [];
    for (let run = 0; run <= runs; run++) pairs.push([await time(alone), await time(inBaton)]);
    // The first pair fills the caches.
    const [own, baton] = [0, 1].map((side) => median(pairs.slice(1).map((pair) => pair[side] as number))) as [
      number,
      number,
    ];
    process.stdout.write(`${name}: alone ${own} ms, in Baton ${baton} ms, added ${baton - own} ms\n`);
  });
});
