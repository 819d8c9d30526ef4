import { symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { limits } from "@baton/protocol";
import { expect, test } from "vitest";
import { fixture } from "./testing.ts";

const knowledgeOf = async (files: Record<string, string>) => (await fixture({ files })).toolbox.projectKnowledge();

test.each([
  [{}, ""],
  [{ "CLAUDE.md": "\uFEFFone\r\ntwo\r\n" }, "# Project instructions, from CLAUDE.md\n\none\ntwo"],
  [{ "CLAUDE.md": "second", "AGENTS.md": "first" }, "# Project instructions, from AGENTS.md\n\nfirst"],
])("instructions of %j", async (files, text) => expect(await knowledgeOf(files)).toBe(text));

test("long instructions are cut", async () => {
  const text = await knowledgeOf({ "AGENTS.md": "é".repeat(1_000_000) });
  expect(Buffer.byteLength(text)).toBeLessThan(limits.instructionsBytes + 100);
  expect(text).toMatch(/é\n\[Cut after/);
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
  expect(await toolbox.projectKnowledge()).toBe("");
});
