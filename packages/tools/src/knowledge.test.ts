import { symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { limits } from "@baton/protocol";
import { expect, test } from "vitest";
import { fixture } from "./testing.ts";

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
  expect(await toolbox.projectKnowledge()).toEqual({
    text: expect.stringContaining("Be brief"),
    problems: [expect.stringMatching(`^${path} .*${cause}`)],
  });
});

test("long instructions are cut", async () => {
  const text = await knowledgeOf({ "AGENTS.md": "é".repeat(1_000_000) });
  expect(Buffer.byteLength(text)).toBeLessThan(limits.instructionsBytes + 100);
  expect(text).toMatch(/é\n\[Cut after \d+ bytes.]$/);
});

test("skills are listed without their bodies", async () => {
  const text = await knowledgeOf({
    ".claude/skills/pdf/SKILL.md":
      "\uFEFF---\r\nname: pdf\r\ndescription: >\r\n  Fills in\r\n  forms.\r\n---\r\nThe body.",
    "skills/pdf/SKILL.md": "---\ndescription: Shadowed.\n---",
    "skills/bare/SKILL.md": "No front matter.",
    "skills/broken/SKILL.md": "---\n[: {\n---",
    "skills/README.md": "Not a skill.",
  });
  expect(text.split("\n").slice(4)).toEqual([
    "- pdf (.claude/skills/pdf/SKILL.md): Fills in forms.",
    "- bare (skills/bare/SKILL.md)",
    "- broken (skills/broken/SKILL.md)",
  ]);
});

test("a link out of the workspace is not read", async () => {
  const { toolbox, root, base } = await fixture();
  writeFileSync(join(base, "home/token"), "s3cret");
  symlinkSync(join(base, "home/token"), join(root, "AGENTS.md"));
  expect((await toolbox.projectKnowledge()).text).toBe("");
});
