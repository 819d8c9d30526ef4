import type { KnownFiles, RunOptions, ToolOutcome, ToolSpec } from "@baton/protocol";
import { z } from "zod";
import type { SessionCommands } from "./commands/session-commands.ts";
import type { ResolvedPath, SessionPaths } from "./files/session-paths.ts";
import type { Sandbox } from "./sandbox/sandbox.ts";

/** What a call touches, which is all that permissions judge. */
export type Need =
  | { kind: "nothing" }
  | { kind: "read" | "write"; target: ResolvedPath }
  | { kind: "command"; command: string }
  | { kind: "fetch"; host: string }
  | { kind: "external" };

export interface CallContext {
  paths: SessionPaths;
  known: KnownFiles;
  commands(): SessionCommands;
  sandbox: Sandbox;
  isConfined: boolean;
  allowHosts: readonly string[];
  /** Whether this call could also do `need` without asking. */
  permits(need: Need): Promise<boolean>;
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
