import type { BusyMode_Value, PermissionLevel, Provider } from "@baton/protocol";

interface AnyMcpServer {
  /** A variable that its `env` or `headers` name, and that isn't set. The server is then not used. */
  unsetEnv?: string;
}

export interface StdioMcpServer extends AnyMcpServer {
  command: string;
  args: string[];
  env: Record<string, string>;
}

export interface HttpMcpServer extends AnyMcpServer {
  url: string;
  headers: Record<string, string>;
  /** For a server that doesn't let clients register themselves. */
  oauth?: { clientId?: string; clientSecret?: string; scope?: string; callbackPort?: number };
}

export type McpServer = StdioMcpServer | HttpMcpServer;

/** A program that speaks the Agent Client Protocol. */
export interface DeclaredAgent {
  command: string;
  args: string[];
  env: Record<string, string>;
  /** The variable that tells it where to keep the state that follows the session. */
  stateEnv?: string;
  /** What it may reach from the sandbox. */
  hosts: string[];
  stallMs?: number;
}

/** `config.yaml` and the environment, with every default filled in. */
export interface Config {
  /** PROVIDER/MODEL. */
  model?: string;
  /** Only those that this machine can call. */
  providers: Record<string, Provider>;
  agents: Record<string, DeclaredAgent>;
  agent: {
    name: string;
    fallback: string[];
    maxRounds: number;
    /** `maxRounds` for an outside agent. */
    maxOutsideRounds: number;
    permissions: PermissionLevel;
    allow: string[];
    /** A coordinator's hold in the whole cluster, and a node's on that node. */
    deny: string[];
  };
  /** What a node's owner opens to confined sessions: `hosts` to every sandbox, and the others to guests. */
  sandbox: { hosts: string[]; read: string[]; mcpServers: string[] };
  /** For the cluster as a whole, and for each user. */
  budgets: { dailyUsd?: number; userDailyUsd?: number };
  display: { busyInputMode: BusyMode_Value };
  snapshots: { strategy: "every_tool_round" | "every_round" | "manual" };
  cluster: { leaseMs: number; nodeCredentialMs: number };
  /** Without a URL, packs are kept beside the embedded database, or in an external one. */
  storage: { url?: string };
  /** How long each is kept after its session was last active. Only `scratchMs` is finite by default. */
  retention: { sessionMs: number; checkpointMs: number; scratchMs: number; leftoverMs: number };
  mcpServers: Record<string, McpServer>;
  webFetch: { allowHosts: string[] };
  /** Environment variables that hold provider keys, and so are kept from commands. */
  secretEnv: string[];
}
