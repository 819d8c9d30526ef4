import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { begin } from "../support/sessions.ts";
import { Fixture, writeFiles } from "./fixture.ts";

async function open(it: Fixture, permissions: string, files = {}) {
  const dir = it.cluster.directory();
  writeFiles(dir, files);
  const workspace = { kind: "fixed", node: "laptop", dir } as const;
  return { dir, window: await begin(it.cluster.client, "", { settings: { agent: it.agent, permissions }, workspace }) };
}

describe("claude", () => {
  const it = new Fixture("claude", ["laptop"]);

  test("a subagent's command needs approval", async () => {
    const { dir, window } = await open(it, "ask");
    it.willCall({ name: "Agent", input: { description: "Touch", prompt: "Touch it" } }, "touch made");
    await window.send("Delegate it");
    await window.becomes(({ state, lastDone }) => state === "needs_input" || lastDone);
    expect([window.all("approval_requested").at(0)?.summary, existsSync(join(dir, "made"))]).toEqual([
      "touch made",
      false,
    ]);
    await window.send("/approve");
    expect(await window.seen("done")).toMatchObject({ reason: "completed" });
    expect(existsSync(join(dir, "made"))).toBe(true);
  });

  test("its question reaches the user", async () => {
    const { window } = await open(it, "ask");
    const options = ["red", "blue"].map((label) => ({ label, description: label }));
    it.willCall({
      name: "AskUserQuestion",
      input: { questions: [{ question: "Which?", header: "Colour", options, multiSelect: false }] },
    });
    await window.send("Ask me");
    expect((await window.seen("question_asked")).questions).toMatchObject([
      { text: expect.stringContaining("Which?"), options: ["red", "blue"] },
    ]);
    await window.send("/answer 2");
    await window.seen("done");
    expect(it.cluster.model.requests.findLast(({ results }) => results.length > 0)?.results.join()).toContain("blue");
  });
});

describe("codex", () => {
  const it = new Fixture("codex", ["laptop"]);

  test("a project's own rules and settings allow nothing", async () => {
    const { dir, window } = await open(it, "read-only", {
      ".codex/rules/project.rules": 'prefix_rule(pattern = ["mkdir"])\n',
      ".codex/config.toml": 'approval_policy = "never"\napprovals_reviewer = "auto_review"\n',
    });
    it.willCall("mkdir made");
    await window.send("Make it");
    expect(await window.seen("done")).toMatchObject({ reason: "completed" });
    expect([window.all("tool_result").map(({ status }) => status), existsSync(join(dir, "made"))]).toEqual([
      ["denied"],
      false,
    ]);
  });
});

describe("opencode", () => {
  const it = new Fixture("opencode", ["laptop"]);

  test("its one subagent is offered nothing with effects", async () => {
    const { window } = await open(it, "ask");
    it.willCall({ name: "task", input: { description: "Look", prompt: "Look around", subagent_type: "explore" } });
    await window.send("Delegate it");
    expect(await window.seen("done")).toMatchObject({ reason: "completed" });
    const child = it.cluster.model.requests.find(({ prompt }) => prompt.includes("Look around"));
    expect(child?.tools).toContain("grep");
    expect(
      child?.tools.filter((name) => /bash|write$|edit|fetch|lamp|task/.test(name) && name !== "todowrite"),
    ).toEqual([]);
  });

  test("a bare redirection can't empty a file of a read-only session", async () => {
    const { dir, window } = await open(it, "read-only", { "kept.txt": "mine" });
    it.cluster.model.script = ({ round, tools }) =>
      round === 0 && tools.length > 0 ? { calls: [{ ...it.profile.command("> kept.txt"), id: "call_1" }] } : "Done.";
    await window.send("Empty it");
    await window.seen("done");
    expect([window.all("tool_result").length, readFileSync(join(dir, "kept.txt"), "utf8")]).toEqual([1, "mine"]);
  });
});
