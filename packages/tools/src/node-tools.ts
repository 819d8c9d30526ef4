import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { rm } from "node:fs/promises";
import type { Socket } from "node:net";
import { join } from "node:path";
import type { Config, McpServer } from "@baton/config";
import {
  type AwaitedCommand,
  type ForwardRequest,
  type JudgedCall,
  type PermissionLevel,
  type Policy,
  policyOf,
  Settings,
  type ShellRequest,
  type Toolbox,
} from "@baton/protocol";
import { awaited } from "./commands/awaited.ts";
import type { SessionProcess } from "./commands/command.ts";
import { commandEnvironment } from "./commands/environment.ts";
import { PipePool } from "./commands/pipes.ts";
import { type CommandHost, SessionCommands } from "./commands/session-commands.ts";
import { Confiner, type Extras } from "./confiner.ts";
import { NodePaths, type SessionPaths } from "./files/session-paths.ts";
import { type Knowledge, loadKnowledge } from "./knowledge/knowledge.ts";
import { unwrapCall } from "./mcp/search.ts";
import { McpServers } from "./mcp/servers.ts";
import { type OutsideTools, outsideTools } from "./outside.ts";
import { hasOwnNetwork, type PermissionContext } from "./permissions/decide.ts";
import { type PipedProcess, type ProcessHooks, type ProcessOptions, startProcess } from "./processes/process-tree.ts";
import { type Confinement, Sandbox } from "./sandbox/sandbox.ts";
import type { OnOutput, Shell } from "./shells/shell.ts";
import { connectToLoopback, requireCommands, startShell } from "./shells/user-access.ts";
import { Catalog, judge, type ToolEnvironment } from "./toolbox.ts";
import { bash } from "./tools/bash.ts";
import { editFile } from "./tools/edit-file.ts";
import { globFiles } from "./tools/glob-files.ts";
import { listDirectory } from "./tools/list-directory.ts";
import { processTool } from "./tools/process.ts";
import { readFile } from "./tools/read-file.ts";
import { searchFiles } from "./tools/search-files.ts";
import { webFetch } from "./tools/web-fetch.ts";
import { writeFile } from "./tools/write-file.ts";

export interface NodeToolsOptions extends ProcessHooks {
  batonHome: string;
  /** Workspaces and file tools stay in these directories. Empty means anywhere. */
  roots?: readonly string[];
  maxPermissions?: PermissionLevel;
  /** The deny rules of the node's owner. */
  deny?: readonly string[];
  sandbox?: Partial<Config["sandbox"]>;
  /** Environment variables to keep from commands, besides Baton's own and the well-known provider keys. */
  secretEnv?: readonly string[];
  mcpServers?: Record<string, McpServer>;
  /** Hosts that web_fetch may reach although their address is private. */
  allowHosts?: readonly string[];
  /** The node is its user's own machine, so the instructions and skills in that user's home apply. */
  isUsersMachine?: boolean;
  /** Called when one of a session's background commands has ended, unless `endBackground` ended it. */
  onBackgroundEnd?(sessionId: string): void;
}

export interface ToolSession {
  sessionId: string;
  root: string;
  /** It is not the node's owner's, and is kept to its own files at every level. */
  isGuest?: boolean;
}

export interface SessionToolbox extends Toolbox {
  /** Instructions, skills and git status. `policy` decides what an instruction file may import. */
  projectKnowledge(policy?: Policy): Promise<Knowledge>;
  /** What the user should hear about, such as an MCP server that is down. */
  problems: string[];
  outside(): OutsideTools;
  /** Confines a process as the session's commands are. Undefined if they aren't. Rejects if the node can't. */
  confine(policy: Policy): Promise<Confinement | undefined>;
  /** A user's shell, confined as the session's commands are. It outlives the turn. */
  startShell(request: ShellRequest, policy: Policy, onOutput: OnOutput): Promise<Shell>;
}

const builtIn = [bash, processTool, readFile, writeFile, editFile, listDirectory, globFiles, searchFiles, webFetch];

/** The tools of one node, shared by all its sessions. */
export class NodeTools {
  readonly #options: NodeToolsOptions;
  readonly #node: NodePaths;
  readonly #host: CommandHost;
  readonly #sessions = new Map<string, SessionCommands>();
  readonly #mcp: McpServers;
  #catalog = new Catalog(builtIn);
  readonly #confiner: Confiner;
  readonly #guestMcpServers: readonly string[];

  constructor(options: NodeToolsOptions) {
    this.#options = options;
    this.#node = new NodePaths(options.batonHome, options.roots ?? [], options.sandbox?.read);
    this.#confiner = new Confiner(options.sandbox?.hosts ?? []);
    this.#guestMcpServers = options.sandbox?.mcpServers ?? [];
    const { secretEnv = [] } = options;
    this.#host = { pipes: new PipePool(), secretEnv, env: commandEnvironment(secretEnv), hooks: options };
    this.#mcp = new McpServers(options.mcpServers ?? {}, options);
  }

  hasSandbox(): Promise<boolean> {
    return this.#confiner.hasSandbox();
  }

  /** To a port of the session's own network. Undefined if its commands have the node's, or nothing listens there. */
  connect(sessionId: string, port: number): Promise<Socket | undefined> {
    return this.#confiner.connect(sessionId, port);
  }

  /** The tools for one turn. Rejects with a BatonError if `root` is missing, or outside the node's roots. */
  async open({ sessionId, root, isGuest }: ToolSession): Promise<SessionToolbox> {
    const paths = this.#node.pathsOf(sessionId, root, isGuest);
    const isUsersMachine = !isGuest && (this.#options.isUsersMachine ?? false);
    // An MCP server runs unconfined, with the logins of the node's owner.
    const mcp = await this.#mcp.offer(isGuest ? this.#guestMcpServers : undefined);
    const listed = [...builtIn, ...mcp.listed];
    if (!this.#catalog.consistsOf(listed)) this.#catalog = new Catalog(listed, mcp.searched);
    const environment: ToolEnvironment = {
      catalog: this.#catalog,
      permissionsOf: (policy) => this.#permissionsOf(paths, policy),
      allowHosts: this.#options.allowHosts ?? [],
      commands: () => this.#commandsOf(sessionId),
      sandbox: new Sandbox(paths),
      confiner: this.#confiner,
    };
    return {
      specs: environment.catalog.specs,
      problems: mcp.problems,
      findBackground: (id): AwaitedCommand | undefined => {
        const command = this.#sessions.get(sessionId)?.background.get(id);
        return command && awaited(command);
      },
      judge: (name, input, policy, known = new Map()): Promise<JudgedCall> =>
        judge(environment, ...unwrapCall(name, input), policy, known),
      outside: (): OutsideTools => outsideTools(paths, environment),
      confine: (policy): Promise<Confinement | undefined> =>
        this.#confiner.confine(environment.sandbox, environment.permissionsOf(policy)),
      startShell: (request, policy, onOutput): Promise<Shell> => {
        const permissions = environment.permissionsOf(policy);
        const confine = (extra: Extras): Promise<Confinement | undefined> =>
          this.#confiner.confine(environment.sandbox, permissions, extra);
        return startShell({ ...this.#host, permissions, confine, isUsersMachine }, request, onOutput);
      },
      projectKnowledge: async (policy = { level: "read-only", allow: [] }): Promise<Knowledge> => {
        const knowledge = await loadKnowledge(environment.permissionsOf(policy), isUsersMachine);
        return { ...knowledge, text: [knowledge.text, mcp.instructions].filter(Boolean).join("\n\n") };
      },
    };
  }

  /**
   * Starts a program whose whole tree of processes can be ended, and which the guardian ends if the node dies. It gets
   * the environment of a command, with `env` added. Rejects with the code ENOENT if there is no such program.
   */
  startProcess(program: string, args: readonly string[], { cwd, env }: ProcessOptions): Promise<PipedProcess> {
    return startProcess(program, args, { cwd, env: { ...this.#host.env, ...env } }, this.#host.hooks);
  }

  hasBackground(sessionId: string): boolean {
    return this.#sessions.get(sessionId)?.hasBackground ?? false;
  }

  /** Finished ones too, until the session leaves. */
  backgroundOf(sessionId: string): SessionProcess[] {
    return [...(this.#sessions.get(sessionId)?.background.values() ?? [])];
  }

  /**
   * The way to connect to the loopback that the session's commands see. It gives undefined where nothing listens.
   * Throws if the session may run no commands here.
   */
  portsOf({ sessionId, settings, dir, isGuest }: ForwardRequest): (port: number) => Promise<Socket | undefined> {
    const paths = this.#node.pathsOf(sessionId, dir || join(this.#node.home, "workspaces", sessionId), isGuest);
    const permissions = this.#permissionsOf(paths, policyOf(settings ?? Settings.create()));
    requireCommands(permissions);
    return hasOwnNetwork(permissions)
      ? (port): Promise<Socket | undefined> => this.connect(sessionId, port)
      : connectToLoopback;
  }

  takeBackgroundEnds(sessionId: string): ReturnType<SessionCommands["takeEnds"]> {
    return this.#sessions.get(sessionId)?.takeEnds() ?? [];
  }

  /** Ends every command of the session, and forgets their output. */
  async endBackground(sessionId: string): Promise<void> {
    const commands = this.#sessions.get(sessionId);
    this.#sessions.delete(sessionId);
    await commands?.end();
  }

  /** Removes all that a session left on this node, apart from its workspace. */
  async purge(sessionId: string): Promise<void> {
    await this.endBackground(sessionId);
    await rm(this.#node.spillDirectory(sessionId), { recursive: true, force: true });
    const directory = this.#node.privateDirectory(sessionId);
    if (!existsSync(directory)) return;
    // Go, for one, makes the directories of its cache read-only.
    await new Promise((resolve) => execFile("/bin/chmod", ["-R", "u+rwX", directory], resolve));
    await rm(directory, { recursive: true, force: true });
  }

  async close(): Promise<void> {
    const sessions = [...this.#sessions.keys()].map((sessionId) => this.endBackground(sessionId));
    await Promise.all([...sessions, this.#mcp.close()]);
    this.#host.pipes.close();
    this.#confiner.close();
  }

  #permissionsOf(paths: SessionPaths, policy: Policy): PermissionContext {
    const { maxPermissions: cap = "full", deny: nodeDeny = [] } = this.#options;
    return { policy, cap, nodeDeny, paths };
  }

  #commandsOf(sessionId: string): SessionCommands {
    const known = this.#sessions.get(sessionId);
    if (known) return known;
    const commands = new SessionCommands(this.#host, this.#node.spillDirectory(sessionId), {
      onBackgroundEnd: (): void => this.#options.onBackgroundEnd?.(sessionId),
      onEmpty: (): void => {
        if (this.#sessions.get(sessionId) === commands) this.#sessions.delete(sessionId);
      },
    });
    this.#sessions.set(sessionId, commands);
    return commands;
  }
}
