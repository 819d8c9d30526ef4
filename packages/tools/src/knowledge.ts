import { existsSync } from "node:fs";
import { readdir } from "node:fs/promises";
import { limits } from "@baton/protocol";
import { encodingOf } from "./files/content.ts";
import { OpenFile } from "./files/open-file.ts";
import type { Territory } from "./files/territory.ts";
import { clip } from "./text.ts";

const instructionFiles = ["AGENTS.md", "CLAUDE.md"];
/** Of two skills with one name, the first wins. */
const skillDirectories = [".baton/skills", ".agents/skills", ".claude/skills", "skills"];
const frontMatterBytes = 8 * 1024;

/** What the workspace says about itself, for the model. The same files give the same text on every node. */
export async function projectKnowledge(territory: Territory): Promise<string> {
  // Most workspaces have none of these, and this runs at every turn.
  const exists = (path: string): boolean => existsSync(`${territory.root}/${path}`);
  const sections = [
    await instructions(territory, instructionFiles.filter(exists)),
    await skills(territory, skillDirectories.filter(exists)),
  ];
  return sections.filter((section) => section !== "").join("\n\n");
}

async function instructions(territory: Territory, names: string[]): Promise<string> {
  for (const name of names) {
    // Twice the share fills it in any encoding.
    const text = (await readStart(territory, name, 2 * limits.instructionsBytes + 4)).trim();
    if (text !== "") return `# Project instructions, from ${name}\n\n${clip(text, limits.instructionsBytes)}`;
  }
  return "";
}

async function skills(territory: Territory, directories: string[]): Promise<string> {
  const lines = new Map<string, string>();
  for (const directory of directories) {
    const folders = await readdir(`${territory.root}/${directory}`).catch(() => []);
    for (const folder of folders.sort().slice(0, limits.maxListedItems)) {
      if (lines.size === limits.maxSkills) break;
      const path = `${directory}/${folder}/SKILL.md`;
      const text = await readStart(territory, path, frontMatterBytes);
      if (text === "") continue;
      const fields = await frontMatter(text);
      const name = oneLine(fields.name, limits.maxTitleChars) || folder;
      const description = oneLine(fields.description, limits.skillDescriptionChars);
      if (!lines.has(name)) lines.set(name, `- ${name} (${path})${description && `: ${description}`}`);
    }
  }
  if (lines.size === 0) return "";
  return `# Skills\n\nWhen a task fits one of these, first read its file with read_file.\n\n${[...lines.values()].join("\n")}`;
}

async function frontMatter(text: string): Promise<Record<string, unknown>> {
  // Once bundled, a CommonJS library has only a default export.
  const { default: yaml } = await import("yaml");
  const document = yaml.parseDocument(/^---\n(.*?)\n---/s.exec(text)?.[1] ?? "");
  return { name: document.get("name"), description: document.get("description") };
}

function oneLine(value: unknown, maxChars: number): string {
  return typeof value === "string" ? value.replace(/\s+/g, " ").trim().slice(0, maxChars) : "";
}

/** Empty if the file can't be read, or is a link out of the workspace: nobody approves these reads. */
async function readStart(territory: Territory, path: string, maxBytes: number): Promise<string> {
  try {
    const place = territory.locate(path);
    if (place.zone !== "workspace") return "";
    using file = new OpenFile(place, "read");
    const bytes = await file.read(0, Math.min(file.size, maxBytes));
    const encoding = encodingOf(bytes);
    return encoding ? new TextDecoder(encoding).decode(bytes).replaceAll("\r\n", "\n") : "";
  } catch {
    return "";
  }
}
