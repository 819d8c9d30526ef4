import { mkdirSync, realpathSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { BatonError, limits } from "@baton/protocol";
import { isWithin, resolvePath } from "./paths.ts";
import { respellPath } from "./similar-paths.ts";

export type Zone =
  | "workspace"
  /** In the workspace, but what is written there gets run: git's hooks and config, the setup command. */
  | "executable"
  /** Outside the workspace, but meant for the session to read: its own long outputs, and the user's skills. */
  | "readable"
  | "outside"
  /** Baton's home and the user's keys, wherever the workspace is. */
  | "secret"
  /** Outside the node's roots. */
  | "forbidden";

export interface ResolvedPath {
  /** Absolute, with every link resolved. */
  path: string;
  /** Relative to the root if it lies under it. */
  shown: string;
  zone: Zone;
  /** What makes it `executable`, where its name doesn't show that: a directory of hooks, or a file of settings. */
  hookPath?: string;
}

export function isInWorkspace({ zone }: ResolvedPath): boolean {
  return zone === "workspace" || zone === "executable";
}

/** Where common programs keep credentials, under the user's home. */
const keyPaths = `.ssh .gnupg .aws .azure .kube .docker .netrc .npmrc .pypirc .pgpass .git-credentials .password-store
  .vault-token .baton .codex .claude/.credentials.json .cargo/credentials.toml .config/gcloud .config/gh
  .config/git/credentials .local/share/keyrings .terraform.d Library/Keychains`.split(/\s+/);

const executablePath = /(^|\/)\.git(\/|$)|^\.baton\/workspace\.yaml$/i;

/** The directories that matter on a node, resolved once. */
export class NodePaths {
  readonly roots: readonly string[];
  readonly secrets: readonly string[];
  /** Baton's home directory. */
  readonly home: string;

  constructor(batonHome: string, roots: readonly string[]) {
    const real = (path: string): string => resolvePath("/", resolve(path));
    mkdirSync(batonHome, { recursive: true, mode: 0o700 });
    this.home = real(batonHome);
    this.roots = roots.map(real);
    this.secrets = [...new Set([this.home, ...keyPaths.map((path) => real(join(homedir(), path)))])];
  }

  spillDirectory(sessionId: string): string {
    return `${this.home}/spill/${encodeURIComponent(sessionId).replaceAll(".", "%2E")}`;
  }

  isInRoots(path: string): boolean {
    return this.roots.length === 0 || this.roots.some((root) => isWithin(root, path));
  }

  pathsOf(sessionId: string, directory: string): SessionPaths {
    let root: string;
    try {
      root = realpathSync.native(`${directory}/`);
    } catch (cause) {
      const message = `The workspace ${directory} is not a directory on this node. Create it, or choose another.`;
      throw new BatonError("not_found", message, { cause });
    }
    const isOwned = root.startsWith(`${this.home}/workspaces/`);
    if (!isOwned && !this.isInRoots(root)) {
      const message = `The workspace ${directory} is outside this node's roots (${this.roots.join(", ")}).`;
      throw new BatonError("forbidden", `${message} Choose a directory in one, or start the node with another --root.`);
    }
    // A workspace that Baton made lies in its home, which must not hide the workspace from its own session.
    const secrets = isOwned ? this.secrets.filter((secret) => !isWithin(secret, root)) : this.secrets;
    return new SessionPaths(this, root, this.spillDirectory(sessionId), secrets);
  }
}

/** A node's files as one session sees them. */
export class SessionPaths {
  readonly node: NodePaths;
  readonly root: string;
  readonly readableDirectories: string[];
  /** The secrets that are hidden even where they overlap the workspace. */
  readonly hiddenSecrets: readonly string[];

  constructor(node: NodePaths, root: string, spillDirectory: string, hiddenSecrets: readonly string[]) {
    this.node = node;
    this.root = root;
    this.readableDirectories = [spillDirectory];
    this.hiddenSecrets = hiddenSecrets;
  }

  locate(given: string): ResolvedPath {
    if (given.length > limits.maxPathChars) throw new Error(`A path has at most ${limits.maxPathChars} characters.`);
    const path = resolvePath(this.root, given.startsWith("~/") || given === "~" ? homedir() + given.slice(1) : given);
    const shown = this.show(path);
    const zone = this.#zoneOf(path, shown);
    // A link in `.git` can lead anywhere in the workspace.
    const isThroughGit = zone === "workspace" && executablePath.test(this.show(resolve(this.root, given)));
    return { path, shown, zone: isThroughGit ? "executable" : zone };
  }

  /** For a path that the model wrote: if it is missing, the one that differs only by look-alike characters. */
  find(given: string): ResolvedPath {
    const target = this.locate(given);
    const respelled = respellPath(target.path);
    return respelled === target.path ? target : this.locate(respelled);
  }

  show(path: string): string {
    return isWithin(this.root, path) ? path.slice(this.root === "/" ? 1 : this.root.length + 1) || "." : path;
  }

  /** A directory and those above it, nearest first. Nothing around a workspace that Baton made belongs to its project. */
  upFrom(directory: string): string[] {
    if (directory === `${this.node.home}/workspaces`) return [];
    return directory === "/" ? [directory] : [directory, ...this.upFrom(dirname(directory))];
  }

  /** What a walk from `directory` must leave out. */
  secretsUnder(directory: string): string[] {
    return this.node.secrets.filter((secret) => secret !== directory && isWithin(directory, secret));
  }

  #zoneOf(path: string, shown: string): Zone {
    const holdsPath = (directory: string): boolean => isWithin(directory, path);
    if (holdsPath(this.root) && !this.hiddenSecrets.some(holdsPath)) {
      return executablePath.test(shown) ? "executable" : "workspace";
    }
    if (this.readableDirectories.some(holdsPath)) return "readable";
    if (!this.node.isInRoots(path)) return "forbidden";
    return this.node.secrets.some(holdsPath) ? "secret" : "outside";
  }
}
