import { statSync } from "node:fs";
import { dirname, extname, join } from "node:path";
import { limits } from "@baton/protocol";
import { hasEntry } from "../files/paths.ts";
import type { ResolvedPath } from "../files/session-paths.ts";
import { clip } from "../text.ts";
import type { MayRead, Reader } from "./reader.ts";

/** From each row, the first file that has any text. The later names are what other agents read in its place. */
const fileNames = [["AGENTS.override.md", "AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md"], ["CLAUDE.local.md"]];

const code = /^ *(```|~~~)[\s\S]*?(?:^ *\1|$(?![\s\S]))|`[^`\n]*`/gm;
const mention = /(?<=^|\s)@((?:\\ |[^\s#]){1,1000})/g;
const maxImportsPerFile = 100;

/** The paths that a text imports as `@path`, outside code. */
function importsIn(text: string): string[] {
  const mentions = Array.from(text.replace(code, "").matchAll(mention), ([, path = ""]) => path);
  const paths = mentions.map((path) => path.replaceAll("\\ ", " ").replace(/[.,;:!?)]+$/, ""));
  return [...new Set(paths)].slice(0, maxImportsPerFile);
}

function isFile(path: string): boolean {
  return hasEntry(path) && statSync(path, { throwIfNoEntry: false })?.isFile() === true;
}

/** Collects instruction files and their imports, up to a total size. */
export class Instructions {
  /** One for each file, with its heading. */
  readonly sections: string[] = [];
  readonly #reader: Reader;
  #roomBytes: number = limits.allInstructionsBytes;

  constructor(reader: Reader) {
    this.#reader = reader;
  }

  /** `mayRead` judges the directory's own files, and `mayImport` what they import. */
  async addDirectory(directory: string, title: string, mayRead: MayRead, mayImport = mayRead): Promise<void> {
    for (const row of fileNames) {
      for (const name of row) if (await this.addFile(join(directory, name), title, mayRead, mayImport)) break;
    }
  }

  /** Returns whether the file had any text. */
  async addFile(path: string, title: string, mayRead: MayRead, mayImport: MayRead): Promise<boolean> {
    // Most directories have none of these files, and this runs at every turn.
    if (!hasEntry(path)) return false;
    const name = this.#reader.paths.show(path);
    const target = await this.#reader.locate(path, name, mayRead);
    return target !== undefined && this.#add(target, name, `# ${title}, from ${name}`, mayImport, 0);
  }

  async #add(target: ResolvedPath, name: string, heading: string, mayImport: MayRead, depth: number): Promise<boolean> {
    // Past the limit even as UTF-16 with CRLF, so that a character which the read cuts in half is clipped off.
    const whole = (await this.#reader.read(target, name, 4 * limits.instructionsBytes + 16))?.trim();
    if (!whole) return false;
    const maxBytes = Math.min(this.#roomBytes, limits.instructionsBytes);
    const text = clip(whole, maxBytes);
    if (text !== whole) this.#reader.report(`${name} is too long. Only its first ${maxBytes} bytes were loaded.`);
    this.#roomBytes = Math.max(this.#roomBytes - Buffer.byteLength(heading + text), 0);
    this.sections.push(`${heading}\n\n${this.#reader.checkEncoding(name, text)}`);
    for (const path of importsIn(text)) {
      const from = /^[/~]/.test(path) ? path : `${dirname(target.path)}/${path}`;
      const label = `@${path}, which ${name} imports,`;
      const imported = await this.#reader.locate(from, label, mayImport);
      if (!imported) continue;
      // Most mentions, such as @types/node, were never meant as imports.
      if (!isFile(imported.path)) {
        if (extname(path) === ".md") this.#reader.report(`${label} does not exist.`);
      } else if (depth === limits.maxImportDepth) {
        this.#reader.report(`${label} was not loaded: imports go only ${limits.maxImportDepth} deep.`);
      } else
        await this.#add(imported, imported.shown, `## ${imported.shown}, imported by ${name}`, mayImport, depth + 1);
    }
    return true;
  }
}
