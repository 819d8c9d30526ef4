import { existsSync, symlinkSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { limits } from "@baton/protocol";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { fixture, git } from "../testing.ts";

const knowledgeOf = async (files: Record<string, string | Buffer>) =>
  (await (await fixture({ files })).toolbox.projectKnowledge()).text;

test.each([
  [{}, ""],
  [{ "CLAUDE.md": "\uFEFFone\r\ntwo\r\n" }, "# Project instructions, from CLAUDE.md\n\none\ntwo"],
  [{ "AGENTS.md": Buffer.from("\uFEFFé\rè", "utf16le").swap16() }, "# Project instructions, from AGENTS.md\n\né\nè"],
  [{ "CLAUDE.md": "second", "AGENTS.md": "first" }, "# Project instructions, from AGENTS.md\n\nfirst"],
])("instructions of %j", async (files, text) => expect(await knowledgeOf(files)).toBe(text));

test.each([
  ["AGENTS.md", Buffer.from("Be brief, café", "latin1"), "not UTF-8"],
  ["AGENTS.md", Buffer.from("Be brief", "utf16le"), "NUL"],
  ["skills/a/SKILL.md", Buffer.from("---\ndescription: Be brief, café\n---", "latin1"), "not UTF-8"],
])("what can be read of %s is used, and the rest is named", async (path, bytes, cause) => {
  const { toolbox } = await fixture({ files: { [path]: bytes } });
  expect(await toolbox.projectKnowledge()).toMatchObject({
    text: expect.stringContaining("Be brief"),
    problems: [{ code: "encoding", message: expect.stringMatching(`^${path} .*${cause}`) }],
  });
});

test("long instructions are cut", async () => {
  const text = await knowledgeOf({ "AGENTS.md": "é".repeat(1_000_000) });
  expect(Buffer.byteLength(text)).toBeLessThan(limits.instructionsBytes + 200);
  expect(text).toMatch(/é\n\[Cut after \d+ bytes.]\n\nAGENTS.md is too long/);
});

describe("skills", () => {
  const skill = (frontMatter: string) => `---\n${frontMatter}\n---\nThe body.`;
  test.each([
    [
      "skills/a/SKILL.md",
      "\uFEFF---\r\nname: pdf\r\ndescription: >\r\n  Fills in\r\n  forms.\r\n---\r\n",
      "pdf",
      "Fills in forms.",
    ],
    [".claude/skills/a/SKILL.md", skill("name: b\ndescription: Use when: forms"), "b", "Use when: forms"],
    [".agents/skills/a/SKILL.md", skill('description: "Quoted" start\n  and more'), "a", '"Quoted" start and more'],
    [".codex/skills/a/SKILL.md", skill("argument-hint: [a] [b]\ndescription: 'It''s'"), "a", "It's"],
    [".opencode/skill/a/skill.md", skill("name: 2048\ndescription: [WIP] Plays"), "2048", "[WIP] Plays"],
    [".github/skills/docs/a/SKILL.md", "\n--- \nName: b\nDescription:\tNested\n--- ", "b", "Nested"],
    ["skills/a/SKILL.md", skill(`notes: ${"x".repeat(20_000)}\ndescription: Late`), "a", "Late"],
    ["skills/a/SKILL.md", skill("description: Does.\nwhen_to_use: When."), "a", "Does. When."],
    ["skills/a/SKILL.md", skill("disable-model-invocation: true"), "a", "Use it only when the user names it."],
    ["skills/a/SKILL.md", `\`\`\`yaml\n${skill("description: Pasted")}\n\`\`\``, "a", "Pasted"],
    ["skills/a/SKILL.md", skill("[: {"), "a", "The body."],
    ["skills/a/SKILL.md", "# No front matter\n\nMore.", "a", "No front matter"],
  ])("%s loads (%#)", async (path, content, name, description) => {
    const text = await knowledgeOf({ [path]: content, "skills/notes.md": "Not a skill." });
    expect(text.split("\n").slice(4)).toEqual([`- ${name} (${path}): ${description}`]);
  });

  test("each one that is left out is named", async () => {
    const many = Array.from({ length: limits.maxSkills }, (_, index) => [
      `.github/skills/${index + 100}/SKILL.md`,
      "x",
    ]);
    const { toolbox, root, base } = await fixture({
      files: {
        ".agents/skills/a/SKILL.md": "First",
        ".claude/skills/a/SKILL.md": "First",
        ".claude/skills/flat.md": "Flat",
        "skills/a/SKILL.md": "Second",
        "skills/empty/SKILL.md": "\n",
        ...Object.fromEntries(many),
      },
    });
    symlinkSync(base, join(root, "skills/out"));
    symlinkSync("missing", join(root, "skills/gone"));
    expect((await toolbox.projectKnowledge()).problems.map(({ message }) => message)).toEqual([
      expect.stringMatching(/^.claude\/skills\/flat.md .*folder/),
      expect.stringMatching(/^skills\/a\/SKILL.md .*same name/),
      expect.stringMatching(/^skills\/empty\/SKILL.md .*empty/),
      expect.stringMatching(/^skills\/gone .*ENOENT/),
      expect.stringMatching(/^skills\/out .*outside the workspace/),
      expect.stringMatching(/^1 skill past the first 100.*: 199/),
    ]);
  });
});

describe("imports", () => {
  test("are followed from the importing file, once each, and not in code", async () => {
    const text = await knowledgeOf({
      "CLAUDE.md": "See @docs/a\\ b.md. Ask me@c.md about @types/node.\n`@c.md`\n```\n@c.md\n```",
      "docs/a b.md": "Alpha @../CLAUDE.md @d.md#part",
      "docs/d.md": "Delta",
      "c.md": "Never",
    });
    expect(text.match(/^#.*/gm)).toEqual([
      "# Project instructions, from CLAUDE.md",
      "## docs/a b.md, imported by CLAUDE.md",
      "## docs/d.md, imported by docs/a b.md",
    ]);
    expect(text).toMatch(/Delta$/);
  });

  test.each([
    ["../notes", "ask", [], false],
    ["link", "edit", [], false],
    ["../notes", "ask", ["read_file(/**)"], true],
    ["../notes", "full", [], true],
    ["../home/token", "full", ["read_file"], false],
  ] as const)("@%s at %s with %j is loaded: %s", async (path, level, allow, isLoaded) => {
    const { toolbox, base, root } = await fixture({
      files: { "AGENTS.md": `@${path}`, "../notes": "s3cret", "../home/token": "s3cret" },
    });
    symlinkSync(join(base, "notes"), join(root, "link"));
    const { text, problems } = await toolbox.projectKnowledge({ level, allow });
    expect([text.includes("s3cret"), problems.length]).toEqual([isLoaded, isLoaded ? 0 : 1]);
  });
});

test("a link to a secret is not read", async () => {
  const { toolbox, root, base } = await fixture({ files: { "../home/token": "s3cret" } });
  for (const directory of [root, base]) symlinkSync(join(base, "home/token"), join(directory, "AGENTS.md"));
  const { text, problems } = await toolbox.projectKnowledge();
  expect([text.includes("s3cret"), problems.length]).toEqual([false, 2]);
});

test("parents' instructions come first, and a subdirectory's with a call that reaches it", async () => {
  const nested = { "pkg/AGENTS.md": "Package", "pkg/a/CLAUDE.md": "Inner", "node_modules/x/AGENTS.md": "Foreign" };
  const { toolbox, run } = await fixture({
    files: { "../AGENTS.md": "Parent", "AGENTS.md": "Root", "CLAUDE.local.md": "Local", ...nested },
  });
  expect((await toolbox.projectKnowledge()).text.match(/^\w+$/gm)).toEqual(["Parent", "Root", "Local"]);
  expect((await run("write_file", { path: "pkg/a/b/c", content: "" })).instructions).toEqual([
    "# Instructions for the files in pkg/, from pkg/AGENTS.md\n\nPackage",
    "# Instructions for the files in pkg/a/, from pkg/a/CLAUDE.md\n\nInner",
  ]);
  expect((await run("list_directory", { path: "node_modules/x" })).instructions).toBeUndefined();
});

test.each([true, false])("the user's own files apply if the machine is the user's: %s", async (isUsersMachine) => {
  const user = await fixture({
    files: {
      ".claude/CLAUDE.md": "Claude @~/style.md @~/.ssh/id",
      ".codex/AGENTS.md": "Codex",
      ".codex/skills/mine/SKILL.md": "Mine",
      ".baton/AGENTS.md": "Baton",
      ".ssh/id": "s3cret",
      "style.md": "Style",
    },
  });
  onTestFinished(() => void vi.unstubAllEnvs());
  for (const name of ["CLAUDE_CONFIG_DIR", "CODEX_HOME"]) vi.stubEnv(name, "");
  vi.stubEnv("HOME", user.root);
  const places = { root: join(user.root, "project"), batonHome: join(user.root, ".baton") };
  const { toolbox, judge } = await fixture({ ...places, isUsersMachine });
  const knowledge = await toolbox.projectKnowledge();
  expect(knowledge.user?.match(/^\w+/gm)).toEqual(isUsersMachine ? ["Baton", "Claude", "Style", "Codex"] : undefined);
  expect(knowledge.text).toMatch(isUsersMachine ? /- mine .*: Mine/ : /^$/);
  const reading = async (path: string) => (await judge("read_file", { path })).verdict;
  expect(await reading("~/.codex/skills/mine/SKILL.md")).toBe(isUsersMachine ? "allow" : "ask");
  expect(await reading("~/.codex/auth.json")).toBe("ask");
});

test("git status covers the workspace, and runs nothing that the repository names", async () => {
  const { toolbox, root, base } = await fixture({
    files: { a: "1", ".gitattributes": "* filter=x", "../sibling": "" },
  });
  expect((await toolbox.projectKnowledge()).repository).toBe("");
  git(base, "init", "-b", "topic");
  git(root, "add", ".");
  git(root, "commit", "-m", "one");
  for (const key of ["core.fsmonitor", "filter.x.clean"]) git(root, "config", key, `touch ${base}/ran; cat`);
  git(root, "config", "filter.x.required", "true");
  writeFileSync(join(root, "a"), "2");
  writeFileSync(join(root, "ţ"), "");
  const { repository } = await toolbox.projectKnowledge();
  expect(repository.split("\n").slice(1)).toEqual(["## topic", " M a", "?? ţ"]);
  expect(existsSync(join(base, "ran"))).toBe(false);
});

test("a large repository that was restored here gets its branch alone, until git has refreshed its index", async () => {
  const names = Array.from({ length: 400 }, (_, index) => [`${index}`.padEnd(250, "x"), ""]);
  const { toolbox, root } = await fixture({ files: Object.fromEntries(names) });
  git(root, "init", "-b", "topic");
  git(root, "add", ".");
  git(root, "commit", "-qm", "one");
  utimesSync(join(root, ".git/index"), 1, 1);
  expect((await toolbox.projectKnowledge()).repository).toMatch(/on the branch topic\. Its status was not read/);
  git(root, "status");
  expect((await toolbox.projectKnowledge()).repository).toContain("[No changes.]");
});
