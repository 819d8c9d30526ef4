import type { FileVersion } from "../gen/baton/v1/events.ts";
import type { Mask } from "../text/mask.ts";
import { isPermissionLevel, type PermissionLevel } from "./permissions.ts";

export interface ToolSpec {
  name: string;
  description: string;
  /** A JSON Schema of type `object`. */
  parameters: Record<string, unknown>;
}

export interface Policy {
  level: PermissionLevel;
  allow: readonly string[];
  /** These beat the level and every rule in `allow`. */
  deny?: readonly string[];
}

/** A level that this version doesn't know allows the least. */
export function policyOf({ permissions, allow, deny }: Omit<Policy, "level"> & { permissions: string }): Policy {
  return { level: isPermissionLevel(permissions) ? permissions : "read-only", allow, deny };
}

/** The version of each file that the agent has read or written, by path. */
export type KnownFiles = ReadonlyMap<string, string>;

/** What a running call can ask of its session. */
export interface Supervisor {
  /** As it is now. */
  policy(): Policy;
  /** Asks a person, as any approval does. False if they refuse, if nobody is there, or once `ended` is aborted. */
  ask(request: Pick<RunnableCall, "summary" | "rules">, ended: AbortSignal): Promise<boolean>;
}

export interface CommandSecrets {
  env: Readonly<Record<string, string>>;
  /** Applied to a command's output before any of it is shown, cut or written to a file. */
  mask: Mask;
}

export interface RunOptions {
  secrets?: CommandSecrets;
  supervisor?: Supervisor;
  /** Ends a command: SIGTERM, then SIGKILL. Other tools finish first. */
  stop: AbortSignal;
  /** Sends a running command to the background, and returns. */
  detach: AbortSignal;
  /** The W3C trace context of the call, for a program that it starts. Empty if the turn is in no trace. */
  traceparent?: string;
  onOutput(text: string): void;
}

export interface ToolOutcome {
  status: "success" | "error" | "cancelled";
  output: string;
  diff?: string;
  /** The command has not ended, and goes on in the background under this id. */
  backgroundId?: string;
  /** The background command whose end the agent is to be woken for, or no longer, since it has now seen that end. */
  wakeOn?: string;
  wakeOff?: string;
  images?: { name: string; mediaType: string; bytes: Uint8Array }[];
  /** For a call with side effects: the paths it wrote, relative to the root. Absent if only a scan can tell. */
  changed?: string[];
  /** The file that it read or wrote, if the agent now knows that file's content. */
  file?: FileVersion;
  /** The instruction files of the subdirectories that it reached into, as the agent is to be shown them. */
  instructions?: string[];
}

export interface RunnableCall {
  verdict: "allow" | "ask";
  hasSideEffects: boolean;
  /** All that a person must see to approve it. */
  summary: string;
  /** The rules that would allow it from now on. Empty if none can. */
  rules: string[];
  /** Never rejects. */
  run(options: RunOptions): Promise<ToolOutcome>;
}

/** A refusal's message is written for the model. */
export type JudgedCall = RunnableCall | { verdict: "invalid" | "deny"; message: string };

export interface AwaitedCommand {
  ended: Promise<unknown>;
  /** Once it has ended, what the model is told: how, and the output that it has not seen. */
  takeReport(): string | undefined;
}

/** The tools of one session, in one workspace. */
export interface Toolbox {
  readonly specs: readonly ToolSpec[];
  /** Has no effects, and never rejects. Judge a call just before running it: earlier calls change what paths mean. */
  judge(name: string, input: Record<string, unknown>, policy: Policy, known?: KnownFiles): Promise<JudgedCall>;
  /** Undefined if this node has no such background command. */
  findBackground?(id: string): AwaitedCommand | undefined;
}
