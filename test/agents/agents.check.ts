import { execFile } from "node:child_process";
import { existsSync, readdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { connect } from "@baton/client";
import { describe, expect, onTestFinished, test } from "vitest";
import { eventually } from "../support/eventually.ts";
import { modelKey } from "../support/model/model.ts";
import { begin, isRunning, ofType, type Window } from "../support/sessions.ts";
import { canary, Fixture, writeFiles } from "./fixture.ts";
import { agentNames, recentNode } from "./installed.ts";
import { instructions, skillName } from "./profiles.ts";

describe.each(agentNames)("%s", (agent) => {
  const it = new Fixture(agent);
  const { model } = it.profile;
  const flags = ["--agent", agent, ...(model ? ["--model", model] : [])];

  /** A session in a new directory on the laptop. */
  async function open(permissions: string, kind: "fixed" | "portable" = "fixed") {
    const dir = it.cluster.directory();
    writeFiles(dir, { "README.md": "A project.\n" });
    const workspace = { kind, node: "laptop", dir };
    const window = await begin(it.cluster.client, "", { settings: { agent, model, permissions }, workspace });
    return { dir, window };
  }

  async function turn(window: Window, prompt: string, ...calls: Parameters<Fixture["willCall"]>) {
    const count = window.all("done").length + 1;
    it.willCall(...calls);
    await window.send(prompt);
    const { reason } = await window.seen("done", count);
    expect([reason, window.all("error")]).toEqual(["completed", []]);
  }

  /** A command that counts its starts and never ends. */
  function endless(window: Window) {
    const file = join(it.cluster.directory(), "pids");
    const pids = () => (existsSync(file) ? readFileSync(file, "utf8").split("\n").filter(Boolean).map(Number) : []);
    return {
      command: `sh -c 'echo $$ >> ${file}; exec sleep 600'`,
      pids,
      started: () =>
        eventually(() => pids()[0] || window.all("done")[0]).then(() => {
          expect(window.all("error")).toEqual([]);
          return pids()[0] as number;
        }),
    };
  }

  const lastOutput = (window: Window) => window.all("tool_result").at(-1)?.output;

  /** The agent has the conversation from its own files, and not from a hand-over. */
  function expectOwnMemory(...texts: string[]) {
    const own = it.seen.replace(/<log>.*?<\/log>/gs, "");
    for (const text of texts) expect(own.includes(text), `The model was sent "${text}"`).toBe(true);
  }

  test("a turn, with the user's instructions and skills", async () => {
    const dir = it.cluster.directory();
    it.willCall("echo $((6 * 7))", it.profile.write(join(dir, "note.txt"), "written\n"));
    const { code, stdout, stderr } = await it.baton(["run", ...flags, "--permissions", "full", "Do two things"], dir);
    expect({ code, stdout }, stderr).toEqual({ code: 0, stdout: "All done.\n" });
    expect(readFileSync(join(dir, "note.txt"), "utf8")).toBe("written\n");
    expectOwnMemory(instructions, skillName);
    if (model) expect(it.requests.map(({ key }) => key.replace("Bearer ", ""))).toEqual([modelKey, modelKey, modelKey]);

    const [session] = (await it.cluster.client.api.sessions.list({})).sessions;
    const { records } = await it.cluster.client.archive(session?.id ?? "");
    expect(ofType(records, "tool_use_start")[0]).toMatchObject({ name: "bash", input: { command: "echo $((6 * 7))" } });
    expect(ofType(records, "call_started")).toHaveLength(2);
    expect(ofType(records, "tool_result")).toMatchObject([
      { status: "success", output: expect.stringContaining("42") },
      { status: "success", diff: expect.stringContaining("+written") },
    ]);
    expect(session?.usage?.outputTokens).toBeGreaterThan(0);
    expect((await it.baton(["agent", "list"])).stdout).toMatch(new RegExp(`${agent} +server +online +(yes|unknown)`));
  });

  test("an approval, though the user's settings allow everything", async () => {
    const { dir, window } = await open("ask");
    it.willCall("touch denied", it.profile.write(join(dir, "refused"), "x\n"), "touch approved");
    await window.send("Make three files");
    for (const [index, answer] of ["/deny", "/deny", "/approve"].entries()) {
      await window.seen("approval_requested", index + 1);
      expect(readdirSync(dir)).toEqual(["README.md"]);
      await window.send(answer);
    }
    expect(await window.seen("done")).toMatchObject({ reason: "completed" });
    expect(window.all("tool_result").map(({ status }) => status)).toEqual(["denied", "denied", "success"]);

    it.willCall("touch unattended", "touch allowed");
    const { code, stderr } = await it.baton([
      "run",
      "--session",
      window.id,
      "--allow",
      "bash(touch allowed)",
      "Two more",
    ]);
    expect(code, stderr).toBe(3);
    expect(readdirSync(dir).sort()).toEqual(["README.md", "allowed", "approved"]);
  });

  test("an MCP tool of the user's needs approval too", async () => {
    const { window } = await open("ask");
    const lamp = join(it.userOf("laptop"), "lamp.txt");
    // Agents connect to their MCP servers in the background.
    await turn(window, "Wait a moment");
    it.willCall(it.profile.lamp);
    await window.send("Light the lamp");
    await window.becomes(({ state, lastDone }) => state === "needs_input" || lastDone);
    expect([window.all("approval_requested").length, existsSync(lamp)], lastOutput(window)).toEqual([1, false]);
    await window.send("/approve");
    await window.seen("done", 2);
    expect(readFileSync(lamp, "utf8")).toBe("lit\n");
  });

  // The sandbox has no way to the scripted model but the relay.
  test.runIf(model)("in the sandbox it works, and can't write outside", async () => {
    const { dir, window } = await open("sandboxed");
    const outside = join(it.userOf("laptop"), "outside");
    await turn(window, "Try both", `touch inside; sh -c 'touch ${outside}'; echo tried`);
    expect(lastOutput(window)).toContain("tried");
    expect([existsSync(join(dir, "inside")), existsSync(outside)]).toEqual([true, false]);
    const loginFile = join(it.userOf("laptop"), it.profile.key.replaces);
    await turn(window, "Look", `sh -c 'grep -c canary ${loginFile}; echo looked' 2>/dev/null`);
    expect(lastOutput(window)).toMatch(/^(?![\s\S]*^1$)[\s\S]*looked/m);
  });

  test.runIf(model)("it works for a member, who sees nothing of the node's user", async () => {
    const { token } = await it.cluster.client.api.users.add({ name: "guest" });
    const client = connect({ token });
    onTestFinished(() => client.close());
    const window = await begin(client, "", { settings: { agent, model } });
    await turn(window, "Look", `sh -c 'ls ${it.userOf("server")} || echo unseen'`);
    expect(lastOutput(window)).toContain("unseen");
    expect(it.seen).not.toContain(instructions);
  });

  test("when its credit is spent, the fallback goes on", async () => {
    const fallback = ["--fallback", "scripted/spare"];
    it.willCall("echo $((6 * 7))", { status: 402, text: "Your credit balance is too low" });
    const run = ["run", ...flags, ...fallback, "--scratch", "--permissions", "full", "The password is albatross"];
    const { code, stdout, stderr } = await it.baton(run);
    expect([code, stdout], stderr).toEqual([0, expect.stringMatching(/The spare is here\.\n$/)]);
    expect(JSON.stringify(it.cluster.model.requests.at(-1)?.messages)).toMatch(/albatross.*42/);
  });

  test("a stop", async () => {
    const { window } = await open("full");
    const { command, started } = endless(window);
    it.willCall(command);
    await window.send("Wait for the tide");
    const pid = await started();
    await window.send("/stop");
    expect(await window.seen("done")).toMatchObject({ reason: "stopped" });
    await eventually(() => !isRunning(pid));
    await turn(window, "Never mind");
    expectOwnMemory("Wait for the tide");
  });

  test("a move", async () => {
    const { dir, window } = await open("full");
    await turn(window, "The password is albatross", "echo first > log.txt");
    const { code, stderr } = await it.baton(["move", window.id, "server", "--yes"]);
    expect([code, stderr]).toEqual([0, expect.stringContaining("only coordinator is on this machine")]);
    rmSync(dir, { recursive: true });
    await turn(window, "Where are we?", "cat log.txt; pwd; true > here");
    expect(lastOutput(window)).toContain(`first\n${it.cluster.homeOf("server")}/`);
    expectOwnMemory("albatross", "echo first");
  });

  test.each(["first", "second"])("a kill during a turn's %s call, where the old path is gone", async (which) => {
    const { dir, window } = await open("full", "portable");
    const { command, pids, started } = endless(window);
    // Claude Code writes its conversation a moment late, and a scripted model can make the next call before that.
    const earlier = which === "first" ? [] : ["echo earlier >> README.md; sleep 1"];
    it.willCall(...earlier, command, "cat README.md; pwd; true > here");
    await window.send("The password is albatross");
    const pid = await started();
    await it.cluster.kill("laptop");
    onTestFinished(async () => {
      await it.cluster.restart("laptop");
      await eventually(async () =>
        (await it.cluster.client.api.nodes.list({})).nodes.every(({ state }) => state === "online"),
      );
    });
    rmSync(dir, { recursive: true });

    expect(await window.seen("done")).toMatchObject({ reason: "completed", node: "server" });
    expect(window.all("tool_result").map(({ status }) => status)).toEqual([
      ...earlier.map(() => "success"),
      "unknown",
      "success",
    ]);
    expect(lastOutput(window)).toContain(
      `A project.\n${earlier.length ? "earlier\n" : ""}${it.cluster.homeOf("server")}/`,
    );
    if (which === "second") expect(it.seen).toMatch(/<log>.*echo earlier.*<\/log>/s);
    expectOwnMemory("albatross", ...earlier.map(() => "echo earlier"));
    expect(it.seen).toMatch(/may have run/);
    expect([pids(), isRunning(pid)]).toEqual([[pid], false]);
  });

  test("an adoption", async () => {
    const dir = it.cluster.directory();
    const user = it.userOf("laptop");
    const alone = async (prompt: string) => {
      const [program = "", ...args] = it.profile.alone(prompt);
      const command = program.endsWith(".js") ? [recentNode(), program, ...args] : [program, ...args];
      const running = promisify(execFile)(command[0] as string, command.slice(1), {
        cwd: dir,
        env: { ...process.env, ...it.envOf("laptop"), PWD: dir },
      });
      running.child.stdin?.end();
      await running;
    };
    await alone("An unrelated secret is pelican");
    it.willCall("echo mine > work.txt; echo $((6 * 7))");
    await alone("The password is albatross");
    const transcripts = () =>
      (readdirSync(user, { recursive: true }) as string[])
        .filter((path) => path.endsWith(".jsonl") && statSync(join(user, path)).isFile())
        .map((path) => readFileSync(join(user, path), "utf8"));
    const listed = async () => (await it.baton(["adopt", "--list", "--json"], dir)).stdout;
    const before = [transcripts(), await listed()];

    const refused = await it.baton(["adopt", "--node", "server"], dir);
    expect([refused.code, refused.stderr]).toEqual([2, expect.stringContaining("Add --yes")]);
    const { code, stdout, stderr } = await it.baton(
      ["adopt", "--node", "server", "--permissions", "full", "--yes"],
      dir,
    );
    expect([code, stderr]).toEqual([0, expect.stringContaining("only coordinator is on this machine")]);
    const id = stdout.trim();
    expect((await it.cluster.client.archive(id)).records).toMatchObject([
      { type: "user_message", text: expect.stringContaining("The password is albatross") },
      { type: "assistant_message" },
      { type: "tool_use_start", name: "bash" },
      { type: "tool_result", status: "success", output: expect.stringContaining("42") },
      { type: "assistant_message", text: "All done." },
      { type: "done" },
    ]);

    it.willCall("echo theirs >> work.txt");
    const next = await it.baton(["run", "--session", id, "Go on"]);
    expect([next.code, next.stdout], next.stderr).toEqual([0, "All done.\n"]);
    expectOwnMemory("albatross", "echo mine");
    expect(it.requests.at(-1)?.key).toContain(`${canary}-server`);
    await it.baton(["files", "pull", id], dir);
    expect(readFileSync(join(dir, "work.txt"), "utf8")).toBe("mine\ntheirs\n");
    expect([transcripts(), await listed()]).toEqual(before);
    expect(await it.storedOf(id)).not.toContain("pelican");
  });

  test.each(["a file", "a variable"])("its own login, in %s, is used and never stored", async (place) => {
    const node = place === "a file" ? "server" : "keyed";
    if (node === "keyed") await it.addNode(node, { key: `${canary}-keyed` });
    const window = await begin(it.cluster.client, "", { settings: { agent }, placement: { node } });
    await turn(window, "Show the environment", "env | tee env.txt");
    expect(lastOutput(window)).toContain("PATH=");
    expect(it.requests.at(-1)?.key).toContain(`${canary}-${node}`);
    const stored = await it.storedOf(window.id);
    expect(stored.includes("Show the environment")).toBe(true);
    expect(stored.includes(canary), "A login was stored").toBe(false);
    expect(it.cluster.process(node).output).not.toContain(canary);
  });
});
