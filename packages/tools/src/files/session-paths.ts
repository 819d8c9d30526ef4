import { mkdirSync, realpathSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { BatonError, limits, noDirectoryForGuests } from "@baton/protocol";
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
  /** Outside the node's roots, or for a guest anywhere but its own files. */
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
  .config/git/credentials .gemini/oauth_creds.json .gemini/.env .local/share/opencode/auth.json
  .local/share/opencode/mcp-auth.json .local/share/keyrings .terraform.d Library/Keychains`.split(/\s+/);

const executablePath = /(^|\/)\.git(\/|$)|^\.baton\/workspace\.yaml$/i;

const fileNameOf = (sessionId: string): string => encodeURIComponent(sessionId).replaceAll(".", "%2E");

export function withHome(path: string): string {
  return path.startsWith("~/") || path === "~" ? homedir() + path.slice(1) : path;
}

/** The directories that matter on a node, resolved once. */
export class NodePaths {
  readonly roots: readonly string[];
  readonly secrets: readonly string[];
  /** Baton's home directory. */
  readonly home: string;
  /** What the node's owner shows to guests, besides the system's own directories. */
  readonly guestReadable: readonly string[];

  constructor(batonHome: string, roots: readonly string[], guestReadable: readonly string[] = []) {
    const real = (path: string): string => resolvePath("/", resolve(path));
    mkdirSync(batonHome, { recursive: true, mode: 0o700 });
    this.home = real(batonHome);
    this.roots = roots.map(real);
    this.guestReadable = guestReadable.map((path) => resolve(withHome(path)));
    this.secrets = [...new Set([this.home, ...keyPaths.map((path) => real(join(homedir(), path)))])];
  }

  spillDirectory(sessionId: string): string {
    return `${this.home}/spill/${fileNameOf(sessionId)}`;
  }

  /** Holds the `/tmp` and the home directory of a session's confined commands. */
  privateDirectory(sessionId: string): string {
    return `${this.home}/private/${fileNameOf(sessionId)}`;
  }

  isInRoots(path: string): boolean {
    return this.roots.length === 0 || this.roots.some((root) => isWithin(root, path));
  }

  pathsOf(sessionId: string, directory: string, isGuest = false): SessionPaths {
    let root: string;
    try {
      root = realpathSync.native(`${directory}/`);
    } catch (cause) {
      const message = `The workspace ${directory} is not a directory on this node. Create it, or choose another.`;
      throw new BatonError("not_found", message, { cause });
    }
    const isOwned = root.startsWith(`${this.home}/workspaces/`);
    if (isGuest && !isOwned) throw new BatonError("forbidden", noDirectoryForGuests);
    if (!isOwned && !this.isInRoots(root)) {
      const message = `The workspace ${directory} is outside this node's roots (${this.roots.join(", ")}).`;
      throw new BatonError("forbidden", `${message} Choose a directory in one, or start the node with another --root.`);
    }
    // A workspace that Baton made lies in its home, which must not hide the workspace from its own session.
    const secrets = isOwned ? this.secrets.filter((secret) => !isWithin(secret, root)) : this.secrets;
    return new SessionPaths(this, root, sessionId, secrets, isGuest);
  }
}

/** A node's files as one session sees them. */
export class SessionPaths {
  readonly node: NodePaths;
  readonly sessionId: string;
  readonly root: string;
  readonly readableDirectories: string[];
  /** The secrets that are hidden even where they overlap the workspace. */
  readonly hiddenSecrets: readonly string[];
  readonly privateDirectory: string;
  /** The session is not the node's owner's, and may see no files but its own. */
  readonly isGuest: boolean;

  constructor(node: NodePaths, root: string, sessionId: string, hiddenSecrets: readonly string[], isGuest: boolean) {
    this.node = node;
    this.sessionId = sessionId;
    this.root = root;
    this.readableDirectories = [node.spillDirectory(sessionId)];
    this.privateDirectory = node.privateDirectory(sessionId);
    this.isGuest = isGuest;
    this.hiddenSecrets = hiddenSecrets;
  }

  locate(given: string): ResolvedPath {
    if (given.length > limits.maxPathChars) throw new Error(`A path has at most ${limits.maxPathChars} characters.`);
    const path = resolvePath(this.root, withHome(given));
    const shown = this.show(path);
    const zone = this.#zoneOf(path, shown);
    // Where a link such as /proc/1/cwd leads is itself something that a guest may not see.
    if (this.isGuest && zone === "forbidden") return { path: resolve(this.root, given), shown: given, zone };
    // A link in `.git` can lead anywhere in the workspace.
    const isThroughGit = zone === "workspace" && executablePath.test(this.show(resolve(this.root, given)));
    return { path, shown, zone: isThroughGit ? "executable" : zone };
  }

  /** For a path that the model wrote: if it is missing, the one that differs only by look-alike characters. */
  find(given: string): ResolvedPath {
    const target = this.locate(given);
    if (target.zone === "forbidden") return target;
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
    if (this.isGuest || !this.node.isInRoots(path)) return "forbidden";
    return this.node.secrets.some(holdsPath) ? "secret" : "outside";
  }
}
