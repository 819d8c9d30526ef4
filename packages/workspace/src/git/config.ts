import { homedir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { readSettings } from "../disk/disk.ts";

export interface Setting {
  /** `section.key` or `section.subsection.key`, lower case but for the subsection. */
  name: string;
  value: string;
}

const sectionOrSetting =
  /^[ \t]*\[([\w.-]+)(?:[ \t]+"((?:[^"\\\n]|\\.)*)")?\]|(?<=^|\])[ \t]*([a-z][\w-]*)[ \t]*(?:=((?:"(?:[^"\\\n]|\\[\s\S])*"|\\[\s\S]|[^"\\\n#;])*)|$)|[#;].*/gim;

/** Reads git's config format, since checkpoints must work where git is not installed. */
export function parseConfig(text: string): Setting[] {
  const settings: Setting[] = [];
  let prefix = "";
  for (const [, section, subsection, key, raw = "true"] of text.replaceAll("\r\n", "\n").matchAll(sectionOrSetting)) {
    if (section) prefix = section.toLowerCase() + (subsection === undefined ? "" : `.${subsection}`);
    if (key)
      settings.push({ name: `${prefix}.${key.toLowerCase()}`, value: raw.trim().replace(/\\\n|\\(.)|"/g, "$1") });
  }
  return settings;
}

export function settingOf(settings: readonly Setting[], name: string): string | undefined {
  return settings.findLast((setting) => setting.name === name)?.value;
}

function expandPath(directory: string, path: string): string {
  return resolve(directory, path.replace(/^~(?=\/)/, homedir));
}

/** Git's own bound on nested includes. */
const maxIncludeDepth = 10;

export function readConfig(file: string, depth = 0): Setting[] {
  return parseConfig(readUserFile(file)).flatMap((setting) =>
    setting.name === "include.path" && depth < maxIncludeDepth
      ? readConfig(expandPath(dirname(file), setting.value), depth + 1)
      : [setting],
  );
}

/** Git goes on without a settings file that it may not read, as under a service account with another's HOME. */
export function readUserFile(file: string): string {
  try {
    return readSettings(file);
  } catch {
    return "";
  }
}

/** The patterns that the user ignores in every repository. */
export function readGlobalExcludes(worktree: string, local: readonly Setting[]): string {
  const xdg = join(process.env.XDG_CONFIG_HOME || join(homedir(), ".config"), "git");
  const override = process.env.GIT_CONFIG_GLOBAL;
  const files = override ? [override] : [join(xdg, "config"), join(homedir(), ".gitconfig")];
  const file = settingOf([...files.flatMap((path) => readConfig(path)), ...local], "core.excludesfile");
  return readUserFile(file === undefined ? join(xdg, "ignore") : expandPath(worktree, file));
}

export function formatConfig(settings: readonly Setting[]): string {
  const quote = (text: string): string => `"${text.replace(/["\\]/g, "\\$&").replaceAll("\n", "\\n")}"`;
  return settings
    .map(({ name, value }) => {
      const [section, ...middle] = name.split(".");
      const key = middle.pop();
      return `[${section}${middle.length > 0 ? ` ${quote(middle.join("."))}` : ""}]\n\t${key} = ${quote(value)}\n`;
    })
    .join("");
}

/** `keys` is a pattern. */
export function withoutKeys(text: string, keys: string): string {
  return text.replace(new RegExp(String.raw`(?<=^|\])[ \t]*(?:${keys})[ \t]*=(?:\\\r?\n|.)*`, "gim"), "");
}
