import type { KnownFiles, RunOptions, Supervisor, ToolOutcome, ToolSpec } from "@baton/protocol";
import { z } from "zod";
import type { SessionCommands } from "./commands/session-commands.ts";
import type { ResolvedPath, SessionPaths } from "./files/session-paths.ts";
import type { Confinement } from "./sandbox/sandbox.ts";

/** What a call touches, which is all that permissions judge. */
export type Need =
  | { kind: "nothing" }
  | { kind: "read" | "write"; target: ResolvedPath }
  | { kind: "command"; command: string }
  | { kind: "fetch"; host: string; port?: number }
  /** A connection that a command opens. `host` is a name in lower case, or an address without brackets. */
  | { kind: "net"; host: string; port: number }
  | { kind: "external" };

/** While it lasts, the session's confined processes can ask for hosts through one running call. */
export interface Supervision extends Disposable {
  /** For the model, since many programs don't show a proxy's answer. */
  readonly refusals: ReadonlySet<string>;
  /** How long the call has waited for a person. */
  waitedMs(): number;
}

export interface CallContext {
  paths: SessionPaths;
  known: KnownFiles;
  commands(): SessionCommands;
  /** Undefined if commands run unconfined. */
  confine(): Promise<Confinement | undefined>;
  /** Commands can write only in the workspace. */
  isSandboxed: boolean;
  /** Undefined if commands have the node's network. */
  supervise(supervisor: Supervisor | undefined): Supervision | undefined;
  /** Whether a deny rule covers a file that this call comes upon. */
  mayNotRead(path: string): boolean;
  allowHosts: readonly string[];
  /** What this call would be told if it also needed that. */
  verdictOn(need: Need): Promise<"allow" | "ask" | "deny">;
}

export interface Plan {
  need: Need;
  hasSideEffects: boolean;
  summary: string;
  /** The summary with the change itself, for a call that asks. Throws if the call is bound to fail, so nobody is asked. */
  preview?(): string | Promise<string>;
  run(options: RunOptions): Promise<ToolOutcome>;
}

export interface Tool {
  spec: ToolSpec;
  /** Has no effects. Throws, with a message for the model, if the input is malformed. */
  plan(input: Record<string, unknown>, context: CallContext): Plan;
}

/** Text that reaches a system call, where NUL would end it. */
const systemText = z.string().refine((text) => !text.includes("\0"), "must not hold a NUL character");
export const argument = systemText.min(1);
export const optionalPath = systemText.optional().describe("Default: the workspace root");

/** What other agents call the same fields. Models that were trained on those send them here too. */
const aliases = new Map([
  ["file_path", "path"],
  ["filePath", "path"],
  ["old_string", "old_text"],
  ["new_string", "new_text"],
  ["cmd", "command"],
  ["run_in_background", "background"],
]);

function withOwnNames(input: Record<string, unknown>): Record<string, unknown> {
  const ownName = (name: string): string => {
    const own = aliases.get(name);
    return own === undefined || own in input ? name : own;
  };
  // Many models send null for a field that they mean to leave out.
  const given = Object.entries(input).filter(([, value]) => value !== null);
  return Object.fromEntries(given.map(([name, value]) => [ownName(name), value]));
}

export function defineTool<Shape extends z.ZodRawShape>(definition: {
  name: string;
  description: string;
  input: Shape;
  plan(input: z.infer<z.ZodObject<Shape, z.core.$strict>>, context: CallContext): Plan;
}): Tool {
  const { name, description } = definition;
  const schema = z.strictObject(definition.input);
  const { $schema: _, ...parameters } = z.toJSONSchema(schema, { io: "input" });
  const fields = Object.keys(definition.input).map((key) => (parameters.required?.includes(key) ? key : `${key}?`));
  return {
    spec: { name, description, parameters },
    plan(input, context): Plan {
      const parsed = schema.safeParse(withOwnNames(input));
      if (parsed.success) return definition.plan(parsed.data, context);
      const faults = parsed.error.issues.map(({ path, message }) => [...path, message].join(": "));
      throw new Error(`${faults.join("; ")}. ${name} takes {${fields.join(", ")}}.`);
    },
  };
}

export function success(output: string): ToolOutcome {
  return { status: "success", output };
}
