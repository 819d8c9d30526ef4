import { getSystemErrorMap } from "node:util";
import {
  type JudgedCall,
  messageOf,
  nearest,
  type PermissionLevel,
  type Policy,
  type RunOptions,
  type ToolOutcome,
  type ToolSpec,
} from "@baton/protocol";
import { resolvePath } from "./files/paths.ts";
import type { SessionPaths } from "./files/session-paths.ts";
import { decide, isConfined } from "./permissions/decide.ts";
import { clip } from "./text.ts";
import type { CallContext, Plan, Tool } from "./tool.ts";

export class Catalog {
  readonly specs: readonly ToolSpec[];
  readonly byName: ReadonlyMap<string, Tool>;
  readonly #tools: readonly Tool[];

  /** `unlisted` tools can be called, but the model has to search for them. */
  constructor(tools: readonly Tool[], unlisted: readonly Tool[] = []) {
    this.#tools = tools;
    this.byName = new Map([...unlisted, ...tools].map((tool) => [tool.spec.name, tool]));
    // Through a map, since providers refuse a name that comes twice.
    this.specs = [...new Map(tools.map(({ spec }) => [spec.name, spec])).values()];
  }

  consistsOf(tools: readonly Tool[]): boolean {
    return tools.length === this.#tools.length && tools.every((tool, index) => tool === this.#tools[index]);
  }
}

export interface ToolEnvironment extends Pick<CallContext, "paths" | "commands" | "allowHosts"> {
  catalog: Catalog;
  cap: PermissionLevel;
  hasSandbox(): Promise<boolean>;
}

const noSandbox =
  "Commands must run in the sandbox here, and this node has none. It needs Linux with bubblewrap installed. " +
  "The user can install it, or choose another permission level.";

export async function judge(
  { catalog, cap, paths, commands, allowHosts, hasSandbox }: ToolEnvironment,
  name: string,
  input: Record<string, unknown>,
  policy: Policy,
): Promise<JudgedCall> {
  const tool = catalog.byName.get(name);
  if (!tool) return { verdict: "invalid", message: clip(explainUnknown(name, catalog)) };
  const permissions = { policy, cap, paths };
  const context: CallContext = {
    paths,
    commands,
    allowHosts,
    isConfined: isConfined(permissions),
    permits: async (need) => (await decide(name, need, permissions)).verdict === "allow",
  };
  try {
    const plan = tool.plan(input, context);
    const decision = await decide(name, plan.need, permissions);
    if (decision.verdict === "deny") return decision;
    if (plan.need.kind === "command" && context.isConfined && !(await hasSandbox())) {
      return { verdict: "deny", message: noSandbox };
    }
    const { verdict, rules } = decision;
    const { hasSideEffects } = plan;
    const summary = verdict === "ask" && plan.preview ? `${plan.summary}\n${plan.preview()}` : plan.summary;
    return { verdict, rules, hasSideEffects, summary, run: (options) => run(plan, paths, options) };
  } catch (error) {
    return { verdict: "invalid", message: clip(messageOf(error)) };
  }
}

async function run(plan: Plan, { root }: SessionPaths, options: RunOptions): Promise<ToolOutcome> {
  const target = "target" in plan.need ? plan.need.target : undefined;
  try {
    // An approval can take hours, and was given for where the path led then.
    if (target && resolvePath(root, target.shown) !== target.path) {
      throw new Error(`${target.shown} now leads somewhere else, so nothing was done. Try again.`);
    }
    return await plan.run(options);
  } catch (error) {
    const reason = getSystemErrorMap().get((error as NodeJS.ErrnoException).errno ?? 0)?.[1];
    return { status: "error", output: clip(target && reason ? `${target.shown}: ${reason}.` : messageOf(error)) };
  }
}

function explainUnknown(name: string, { byName }: Catalog): string {
  if (name.startsWith("mcp__")) return `There is no tool ${name} on this node. Its MCP server may be down or missing.`;
  return `There is no tool ${name}. Did you mean ${nearest(name, [...byName.keys()])}?`;
}
