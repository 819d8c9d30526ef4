import { getSystemErrorMap } from "node:util";
import {
  coerceInput,
  type JudgedCall,
  type KnownFiles,
  messageOf,
  nearest,
  type Policy,
  type RunOptions,
  type ToolOutcome,
  type ToolSpec,
} from "@baton/protocol";
import { type Confiner, noSandbox } from "./confiner.ts";
import { resolvePath } from "./files/paths.ts";
import { isInWorkspace, type ResolvedPath, type SessionPaths } from "./files/session-paths.ts";
import { nearestPath } from "./files/similar-paths.ts";
import { directoryInstructions } from "./knowledge/knowledge.ts";
import { decide, denyRulesOf, isConfined, isSandboxed, type PermissionContext } from "./permissions/decide.ts";
import type { Sandbox } from "./sandbox/sandbox.ts";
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

export interface ToolEnvironment extends Pick<CallContext, "commands" | "allowHosts"> {
  catalog: Catalog;
  confiner: Confiner;
  sandbox: Sandbox;
  permissionsOf(policy: Policy): PermissionContext;
}

export async function judge(
  { catalog, commands, confiner, sandbox, allowHosts, permissionsOf }: ToolEnvironment,
  name: string,
  input: Record<string, unknown>,
  policy: Policy,
  known: KnownFiles,
): Promise<JudgedCall> {
  const tool = catalog.byName.get(name);
  if (!tool) return { verdict: "invalid", message: clip(explainUnknown(name, catalog)) };
  const permissions = permissionsOf(policy);
  const denyRules = denyRulesOf(permissions);
  const context: CallContext = {
    known,
    commands,
    allowHosts,
    paths: permissions.paths,
    isSandboxed: isSandboxed(permissions),
    confine: () => confiner.confine(sandbox, permissions),
    supervise: (supervisor) => confiner.supervise(permissions, supervisor),
    mayNotRead: (path) => denyRules.findForPath(path, "read") !== undefined,
    verdictOn: async (need) => (await decide(name, need, permissions)).verdict,
  };
  try {
    const plan = tool.plan(coerceInput(input, tool.spec.parameters), context);
    const decision = await decide(name, plan.need, permissions);
    if (decision.verdict === "deny") return decision;
    if (plan.need.kind === "command" && isConfined(permissions) && !(await confiner.hasSandbox())) {
      return { verdict: "deny", message: noSandbox };
    }
    const { verdict, rules } = decision;
    const { hasSideEffects } = plan;
    const summary = verdict === "ask" && plan.preview ? await plan.preview() : plan.summary;
    return { verdict, rules, hasSideEffects, summary, run: (options) => run(plan, permissions, options) };
  } catch (error) {
    return { verdict: "invalid", message: clip(messageOf(error)) };
  }
}

async function run(plan: Plan, permissions: PermissionContext, options: RunOptions): Promise<ToolOutcome> {
  const { paths } = permissions;
  const target = "target" in plan.need ? plan.need.target : undefined;
  try {
    // An approval can take hours, and was given for where the path led then.
    if (target && resolvePath(paths.root, target.shown) !== target.path) {
      throw new Error(`${target.shown} now leads somewhere else, so nothing was done. Try again.`);
    }
    const outcome = await plan.run(options);
    const instructions = target ? await directoryInstructions(target, permissions).catch(() => []) : [];
    return instructions.length > 0 ? { ...outcome, instructions } : outcome;
  } catch (error) {
    return { status: "error", output: clip(explainFailure(error as NodeJS.ErrnoException, target, paths)) };
  }
}

function explainFailure(error: NodeJS.ErrnoException, target: ResolvedPath | undefined, paths: SessionPaths): string {
  const reason = getSystemErrorMap().get(error.errno ?? 0)?.[1];
  if (!target || !reason) return messageOf(error);
  const similar = error.code === "ENOENT" && isInWorkspace(target) ? nearestPath(target.path) : undefined;
  const isShown = similar !== undefined && similar !== target.path && isInWorkspace(paths.locate(similar));
  return `${target.shown}: ${reason}.${isShown ? ` The nearest is ${paths.show(similar)}.` : ""}`;
}

function explainUnknown(name: string, { byName }: Catalog): string {
  if (name.startsWith("mcp__")) return `There is no tool ${name} on this node. Its MCP server may be down or missing.`;
  return `There is no tool ${name}. Did you mean ${nearest(name, [...byName.keys()])}?`;
}
