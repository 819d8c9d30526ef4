// Mounts can't guard a link, a path that doesn't exist yet, or a repository that a command creates. Those are put right
// when the command has ended. Nothing is deleted: files are renamed, and settings become comments.
import { randomBytes } from "node:crypto";
import { chmodSync, lstatSync, readdirSync, readlinkSync, renameSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { readGitFile, repositoryAt } from "@baton/runtime/git-layout";
import { hasEntry, isLink, resolvePath } from "../files/paths.ts";
import type { SessionPaths } from "../files/session-paths.ts";
import type { Mounts } from "../isolation/mounts.ts";
import { findRepositories, pointsBack, type Survey } from "./survey.ts";

/** Settings that name no program and no other file. */
const harmlessSetting = new RegExp(
  `^(${[
    "core\\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode|symlinks|autocrlf|eol)",
    "extensions\\.(objectformat|refstorage)|user\\.(name|email)|commit\\.gpgsign|gc\\.auto|pull\\.(rebase|ff)",
    "branch\\.(remote|merge|rebase)|remote\\.(url|fetch|mirror|tagopt)|submodule\\.(url|active)|init\\.defaultbranch",
  ].join("|")})$`,
  "i",
);

/** A guarded path as it was before a command. */
export interface Trace {
  path: string;
  resolved: string;
  exists: boolean;
  /** The links on the way, with their targets. */
  links: Map<string, string>;
}

export function trace(path: string): Trace {
  const links = new Map<string, string>();
  const resolved = resolvePath("/", path, (link, target) => links.set(link, target));
  return { path, resolved, exists: hasEntry(resolved), links };
}

export class Repairs {
  /** For the model and the user. */
  readonly notes: string[] = [];
  readonly #paths: SessionPaths;
  readonly #mounts: Mounts;

  constructor(paths: SessionPaths, mounts: Mounts) {
    this.#paths = paths;
    this.#mounts = mounts;
  }

  /** One repair that fails must not keep the others from being made. */
  async attempt(path: string, repair: () => void | Promise<void>): Promise<void> {
    try {
      await repair();
    } catch (error) {
      const { code, message } = error as NodeJS.ErrnoException;
      this.notes.push(
        `${this.#paths.show(path)} could not be checked for git hooks and settings (${code ?? message}).`,
      );
    }
  }

  restore({ path, resolved, exists, links }: Trace): void {
    for (const [link, target] of links) {
      if (!this.#isWritable(link) || (isLink(link) && readlinkSync(link) === target)) continue;
      this.#disable(link);
      symlinkSync(target, link);
    }
    const [added] = [...trace(path).links.keys()].filter((link) => !links.has(link));
    // A new link is harmless as long as nothing is behind it.
    if (added !== undefined && trace(path).exists) this.#disable(added);
    else if (!exists) this.#disable(resolved);
  }

  /** Git runs a nested repository's hooks and monitor as soon as it is asked about the outer one. */
  async disarmNewRepositories(directory: string, survey: Survey): Promise<void> {
    const { workTrees, gitDirectories } = await findRepositories(directory, this.#paths);
    const known = new Set(survey.repositories.map(({ worktree }) => worktree));
    const fresh = new Set(gitDirectories.filter((path) => !survey.gitDirectories.has(path)));
    for (const worktree of workTrees.filter((path) => !known.has(path))) {
      const entry = join(worktree, ".git");
      await this.attempt(entry, () => {
        if (lstatSync(entry).isDirectory()) return void fresh.add(entry);
        const repository = repositoryAt(worktree);
        if (!repository || fresh.has(repository.gitDir)) return;
        // The user may have added a worktree or a submodule meanwhile. A command can't make its git directory point back.
        if (!pointsBack(repository)) this.#disable(entry);
      });
    }
    for (const gitDir of fresh) await this.attempt(gitDir, () => this.#disarm(gitDir, survey));
  }

  async #disarm(gitDir: string, survey: Survey): Promise<void> {
    const at = (name: string): string => join(gitDir, name);
    this.#disable(at("commondir"));
    for (const name of ["hooks", "modules", "config", "config.worktree"]) if (isLink(at(name))) this.#disable(at(name));
    for (const name of ["config", "config.worktree"]) this.#disableSettings(at(name));
    // No hook's name has a dot in it.
    const hooks = hasEntry(at("hooks")) ? readdirSync(at("hooks")).filter((name) => !name.includes(".")) : [];
    for (const name of hooks) this.#disable(join(at("hooks"), name));
    if (hasEntry(at("modules"))) await this.disarmNewRepositories(at("modules"), survey);
  }

  #disableSettings(path: string): void {
    const text = readGitFile(path);
    if (text === undefined) {
      this.#disable(path);
      return;
    }
    let section = "";
    const lines = text.split("\n").map((line) => {
      const header = /^\s*\[([a-z]+)(?: "[^"\\]*")?\]\s*$/i.exec(line)?.[1];
      const name = /^\s*([a-z]+)\s*(?:=[^\\]*)?$/i.exec(line)?.[1];
      section = header ?? section;
      const isHarmless = header || /^[ \t]*([#;]|\r?$)/.test(line) || harmlessSetting.test(`${section}.${name}`);
      return isHarmless ? line : `# ${line}`;
    });
    if (lines.join("\n") === text) return;
    const kept = this.#moveAside(path);
    if (kept === undefined) return;
    writeFileSync(path, lines.join("\n"), { flag: "wx" });
    this.notes.push(
      `Settings in ${this.#paths.show(path)} were commented out: git could run them outside the sandbox.`,
    );
  }

  #disable(path: string): void {
    const kept = this.#moveAside(path);
    if (kept === undefined) return;
    const [from, to] = [path, kept].map((each) => this.#paths.show(each));
    this.notes.push(`${from} was renamed to ${to}: it could get a command run outside the sandbox.`);
  }

  #moveAside(path: string): string | undefined {
    if (!hasEntry(path) || !this.#isWritable(path)) return undefined;
    const kept = `${path}.disabled${hasEntry(`${path}.disabled`) ? `-${randomBytes(3).toString("hex")}` : ""}`;
    chmodSync(dirname(path), lstatSync(dirname(path)).mode | 0o700);
    renameSync(path, kept);
    return kept;
  }

  /** Repairs run unconfined, so they touch only what the command itself could. */
  #isWritable(path: string): boolean {
    return resolvePath("/", dirname(path)) === dirname(path) && this.#mounts.accessTo(path) === "write";
  }
}
