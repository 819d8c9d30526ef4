import { type Answer, coerceInput, type Question, type ToolSpec } from "@baton/protocol";
import * as z from "zod";

const line = z.string().trim().min(1);

/** The tools that act on the session itself rather than on its machine. */
const sessionTools = {
  update_tasks: {
    description:
      "Replace your task list, which the user sees. Use it for work of three or more steps. Keep one task in progress, and mark each done as soon as it is.",
    schema: z.object({
      tasks: z.array(z.object({ text: line.max(500), status: z.enum(["pending", "in_progress", "done"]) })).max(100),
    }),
  },
  ask_user: {
    description:
      "Ask the user what only they can decide, and wait for the answers. Ask everything in one call. The user may always answer in their own words.",
    schema: z.object({
      questions: z
        .array(
          z.object({
            text: line.max(2000),
            options: z.array(line.max(500)).max(20).default([]).describe("Leave out for a free answer"),
            multiple: z.boolean().default(false).describe("Several options may be chosen"),
          }),
        )
        .min(1)
        .max(10),
    }),
  },
  spawn_subagent: {
    description:
      "Give a self-contained task to another agent, which sees only your prompt, and get its final answer. Several calls in one reply run at once. By default it shares your workspace. On another node it has a separate one, and its changes to files do not come back.",
    schema: z.object({
      prompt: line,
      node: z.string().max(100).default("").describe("The name of the node to run on"),
      labels: z.record(z.string(), z.string()).default({}).describe("Labels that its node must have"),
    }),
  },
};

type SessionTools = typeof sessionTools;
export type SessionCall = {
  [Name in keyof SessionTools]: { name: Name; input: z.output<SessionTools[Name]["schema"]> };
}[keyof SessionTools];

function specOf(name: keyof SessionTools): ToolSpec {
  const { $schema: _, ...parameters } = z.toJSONSchema(sessionTools[name].schema, { io: "input" });
  return { name, description: sessionTools[name].description, parameters };
}

const specCaches = { parent: new WeakMap<object, ToolSpec[]>(), subagent: new WeakMap<object, ToolSpec[]>() };

/** The same array for the same tools, which lets a model client reuse its encoding. */
export function allSpecs(machineSpecs: readonly ToolSpec[], isSubagent: boolean): readonly ToolSpec[] {
  const cache = specCaches[isSubagent ? "subagent" : "parent"];
  let specs = cache.get(machineSpecs);
  if (!specs) {
    const names = Object.keys(sessionTools).filter((name) => !isSubagent || name !== "spawn_subagent");
    specs = [...machineSpecs, ...(names as (keyof SessionTools)[]).map(specOf)];
    cache.set(machineSpecs, specs);
  }
  return specs;
}

/** Undefined for a tool of the machine. A string says what is wrong with the input. */
export function readSessionCall(
  name: string,
  input: Record<string, unknown> | undefined,
  isSubagent: boolean,
): SessionCall | string | undefined {
  if (!Object.hasOwn(sessionTools, name)) return undefined;
  if (isSubagent && name === "spawn_subagent") return "A subagent can't start another. Do the work yourself.";
  const tool = name as keyof SessionTools;
  const parsed = sessionTools[tool].schema.safeParse(input && coerceInput(input, specOf(tool).parameters));
  return parsed.success
    ? ({ name, input: parsed.data } as SessionCall)
    : `The input is not valid.\n${z.prettifyError(parsed.error)}`;
}

export function describeReplies(questions: readonly Question[], { replies }: Answer): string {
  return questions
    .map(({ text }, index) => `${text}\n> ${replies[index]?.values.join(", ") || "(no answer)"}`)
    .join("\n\n");
}
