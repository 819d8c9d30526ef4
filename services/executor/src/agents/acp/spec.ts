import type { SessionUpdate, ToolCallUpdate } from "@agentclientprotocol/sdk/unstable";
import type { PermissionLevel, ProviderTraits } from "@baton/protocol";

/** The machine that an agent runs on. */
export interface Machine {
  /** Baton's home. */
  home: string;
  /** The node's own environment, with its keys. */
  env: NodeJS.ProcessEnv;
}

/** A model that the agent must use in place of its own provider. */
export interface RelayedModel {
  /** Without the provider's name. */
  id: string;
  type: ProviderTraits["type"];
  /** On loopback. Below it are `/v1/messages` for Anthropic's API, and `/chat/completions` and `/responses` for OpenAI's. */
  baseUrl: string;
  /** Good for this session alone. Send it as a bearer token, or as `x-api-key`. */
  token: string;
}

export interface LaunchContext extends Machine {
  /** The workspace, and the process's working directory. */
  root: string;
  /** This agent's directory for this session. It exists, and holds what `carries` accepted at the last checkpoint. */
  stateDir: string;
  /** The conversation that will be resumed, and the workspace that it was last used in. */
  resume?: { conversationId: string; root: string };
  /** The session's level, within the node's cap. */
  level: PermissionLevel;
  /** The whole process will run in Baton's sandbox. */
  confined: boolean;
  model?: RelayedModel;
  /** For files in and around the workspace, whose links may lead where the session may not look. Empty if missing. */
  readText(path: string): Promise<string>;
}

export interface Launch {
  command: string;
  args: string[];
  /** Laid over the environment that commands get, which has no provider's key. Undefined removes a variable. */
  env: Record<string, string | undefined>;
  /** The ACP mode to select once the conversation is open. */
  mode?: string;
  /** `_meta` for the request that opens the conversation. */
  meta?: Record<string, unknown>;
  /** Logins, which are blanked out of all that is logged. So are the values of variables whose names suggest one. */
  secrets?: string[];
  /** What it needs in the sandbox, besides the workspace and `stateDir`. */
  sandbox?: {
    /** Paths that the sandbox would hide, such as its program and its login. */
    readable?: string[];
    writable?: string[];
    /** Logins that it has no use for, and that its commands could otherwise read. */
    hidden?: string[];
    /** Hosts that it may reach, as `host`, `*.host` or either with `:port`. The port is 443 by default. */
    hosts?: string[];
  };
}

/** All that is particular to one ACP agent. */
export interface AgentSpec {
  /** What `--agent` takes. */
  name: string;
  /** Undefined if it is not installed. It is asked at every start of the node and from time to time, so it must be quick. */
  detect(machine: Machine): Promise<{ login: "yes" | "no" | "unknown" } | undefined>;
  /** Readies `stateDir` for this machine, and says how to start the agent. Throws, with the cause, if it can't run so. */
  launch(context: LaunchContext): Promise<Launch>;
  /**
   * Whether a path in `stateDir`, relative and with `/`, follows the session. A directory must be accepted for its
   * content to be. It never accepts a login.
   */
  carries(path: string): boolean;
  /** It asks before every call with side effects. If not, a call counts as started once it is announced. */
  asksFirst: boolean;
  /** Puts what it says of a call where Baton looks for it, such as a command into `rawInput.command`. */
  reviseCall?(call: ToolCallUpdate): ToolCallUpdate;
  /** Whether this update says that the prompt has failed, where the agent then gives the cause as an ordinary reply. */
  announcesFailure?(update: SessionUpdate): boolean;
  /** What to tell a user whose agent is not logged in. */
  loginAdvice?: string;
  /** The cost that it reports starts from zero in each process, and not once in a conversation. */
  costIsPerProcess?: boolean;
  /** How long it may be silent while no call runs. */
  stallMs?: number;
}
