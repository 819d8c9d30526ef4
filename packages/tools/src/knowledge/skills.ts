import { readdirSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { counted, limits } from "@baton/protocol";
import { hasEntry } from "../files/paths.ts";
import type { ResolvedPath } from "../files/session-paths.ts";
import { readFrontMatter } from "./front-matter.ts";
import type { MayRead, Reader } from "./reader.ts";

/** Of two skills with one name, the first wins. */
export const skillDirectories = `.baton/skills .agents/skills .claude/skills skills .codex/skills .opencode/skills
  .opencode/skill .gemini/skills .github/skills .cursor/skills`.split(/\s+/);

/** Skills may be sorted into folders. */
const maxDepth = 6;
const frontMatterBytes = 64 * 1024;

function oneLine(value: unknown, maxChars: number): string {
  return typeof value === "string" ? value.replace(/\s+/g, " ").trim().slice(0, maxChars) : "";
}

/** Collects the list of skills that the model is shown. */
export class Skills {
  readonly #reader: Reader;
  readonly #byName = new Map<string, { shown: string; description: string }>();
  readonly #visited = new Set<string>();
  readonly #surplus: string[] = [];

  constructor(reader: Reader) {
    this.#reader = reader;
  }

  /** Returns the files of the skills that it listed. */
  async addDirectory(directory: string, mayRead: MayRead, depth = 0): Promise<ResolvedPath[]> {
    if (!hasEntry(directory) || this.#visited.size >= limits.maxListedItems) return [];
    const shown = this.#reader.paths.show(directory);
    const target = await this.#reader.locate(directory, shown, mayRead);
    if (!target || this.#visited.has(target.path)) return [];
    this.#visited.add(target.path);
    if (this.#visited.size === limits.maxListedItems) {
      this.#reader.report(`Skills were not looked for past ${shown}: there are too many directories.`);
    }
    const { files, folders } = this.#list(target.path, shown);
    const file = files.find((name) => name === "SKILL.md") ?? files.find((name) => /^skill\.md$/i.test(name));
    const found = file ? await this.#add(join(directory, file), mayRead) : [];
    if (file && depth > 0) return found;
    // A plain `skills` directory may hold anything.
    if (basename(dirname(shown)).startsWith(".") && !/^\.\.?$/.test(dirname(shown)) && depth === 0) {
      for (const name of files.filter((each) => /\.md$/i.test(each) && !/^(readme|skill)\./i.test(each))) {
        this.#reader.report(`${shown}/${name} was not loaded: a skill is a folder with a SKILL.md in it.`);
      }
    }
    for (const name of depth < maxDepth ? folders : []) {
      found.push(...(await this.addDirectory(join(directory, name), mayRead, depth + 1)));
    }
    return found;
  }

  /** Call it once, after the last directory. */
  render(): string {
    if (this.#surplus.length > 0) {
      const names = oneLine(this.#surplus.join(", "), limits.skillDescriptionChars);
      this.#reader.report(
        `${counted(this.#surplus.length, "skill")} past the first ${limits.maxSkills} were not loaded: ${names}.`,
      );
    }
    const lines = [...this.#byName].map(
      ([name, { shown, description }]) => `- ${name} (${shown})${description && `: ${description}`}`,
    );
    if (lines.length === 0) return "";
    return `# Skills\n\nWhen a task fits one of these, first read its file with read_file.\n\n${lines.join("\n")}`;
  }

  #list(path: string, shown: string): { files: string[]; folders: string[] } {
    const files: string[] = [];
    const folders: string[] = [];
    try {
      for (const entry of readdirSync(path, { withFileTypes: true })) {
        const isFolder = entry.isDirectory() || (entry.isSymbolicLink() && !/\.md$/i.test(entry.name));
        if (!isFolder) files.push(entry.name);
        else if (!/^\.|^node_modules$/.test(entry.name)) folders.push(entry.name);
      }
    } catch (error) {
      const { code } = error as NodeJS.ErrnoException;
      if (code !== "ENOTDIR") this.#reader.report(`${shown} was not loaded: it can't be listed (${code}).`);
    }
    return { files: files.sort(), folders: folders.sort() };
  }

  async #add(path: string, mayRead: MayRead): Promise<ResolvedPath[]> {
    const reader = this.#reader;
    const shown = reader.paths.show(path);
    const target = await reader.locate(path, shown, mayRead);
    const text = target && (await reader.read(target, shown, frontMatterBytes));
    if (!target || text === undefined) return [];
    if (text.trim() === "") {
      reader.report(`${shown} was not loaded: it is empty.`);
      return [];
    }
    const { fields, body } = await readFrontMatter(text.replaceAll("\0", ""));
    const name = oneLine(fields.name, limits.maxTitleChars) || basename(dirname(path));
    const firstLine = /^[#\s]*(.*)/.exec(body)?.[1];
    const purpose = [fields.description || firstLine, fields.when_to_use].filter(Boolean).join(" ");
    const isManual = /^(true|yes)$/i.test(String(fields["disable-model-invocation"]));
    const description = isManual
      ? "Use it only when the user names it."
      : oneLine(purpose, limits.skillDescriptionChars);
    const first = this.#byName.get(name);
    // Projects keep copies of one skill for several agents.
    if (first && first.description !== description) {
      reader.report(`${shown} was not loaded: ${first.shown} has the same name, ${name}.`);
    }
    if (first) return [];
    if (this.#byName.size === limits.maxSkills) {
      this.#surplus.push(name);
      return [];
    }
    reader.checkEncoding(shown, text.includes("\0") ? text : name + description);
    this.#byName.set(name, { shown, description });
    return [target];
  }
}
