import { existsSync } from "node:fs";
import { readdir } from "node:fs/promises";
import { limits } from "@baton/protocol";
import { flawOf, plainText } from "@baton/protocol/text";
import { OpenFile } from "./files/open-file.ts";
import type { SessionPaths } from "./files/session-paths.ts";
import { clip } from "./text.ts";

const instructionFiles = ["AGENTS.md", "CLAUDE.md"];
/** Of two skills with one name, the first wins. */
const skillDirectories = [".baton/skills", ".agents/skills", ".claude/skills", "skills"];
const frontMatterBytes = 8 * 1024;

export interface Knowledge {
  text: string;
  /** For the user: why the model doesn't get a file as they see it. */
  problems: string[];
}

/** What the workspace says about itself, for the model. The same files give the same text on every node. */
export async function projectKnowledge(paths: SessionPaths): Promise<Knowledge> {
  // Most workspaces have none of these, and this runs at every turn.
  const exists = (path: string): boolean => existsSync(`${paths.root}/${path}`);
  const problems: string[] = [];
  const sections = [
    await instructions(paths, instructionFiles.filter(exists), problems),
    await skills(paths, skillDirectories.filter(exists), problems),
  ];
  return { text: [...sections, ...problems].filter((section) => section !== "").join("\n\n"), problems };
}

/** Without its NULs, English saved as UTF-16 with no byte order mark is still readable. */
function checked(path: string, text: string, problems: string[]): string {
  const flaw = flawOf(text);
  if (flaw) problems.push(`${path} ${flaw}. It should be saved as UTF-8.`);
  return text.replaceAll("\0", "");
}

async function instructions(paths: SessionPaths, names: string[], problems: string[]): Promise<string> {
  for (const name of names) {
    // Enough to fill the share even as UTF-16 with CRLF, so that a character which the read cuts in half is clipped off.
    const text = clip(
      (await readStart(paths, name, 4 * limits.instructionsBytes + 16)).trim(),
      limits.instructionsBytes,
    );
    if (text !== "") return `# Project instructions, from ${name}\n\n${checked(name, text, problems)}`;
  }
  return "";
}

async function skills(paths: SessionPaths, directories: string[], problems: string[]): Promise<string> {
  const lines = new Map<string, string>();
  for (const directory of directories) {
    const folders = await readdir(`${paths.root}/${directory}`).catch(() => []);
    for (const folder of folders.sort().slice(0, limits.maxListedItems)) {
      if (lines.size === limits.maxSkills) break;
      const path = `${directory}/${folder}/SKILL.md`;
      const text = await readStart(paths, path, frontMatterBytes);
      if (text === "") continue;
      const fields = await frontMatter(text);
      const name = oneLine(fields.name, limits.maxTitleChars) || folder;
      const description = oneLine(fields.description, limits.skillDescriptionChars);
      if (lines.has(name)) continue;
      lines.set(name, checked(path, `- ${name} (${path})${description && `: ${description}`}`, problems));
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
async function readStart(paths: SessionPaths, path: string, maxBytes: number): Promise<string> {
  try {
    const target = paths.locate(path);
    if (target.zone !== "workspace") return "";
    using file = new OpenFile(target, "read");
    return plainText(await file.read(0, Math.min(file.size, maxBytes)));
  } catch {
    return "";
  }
}
