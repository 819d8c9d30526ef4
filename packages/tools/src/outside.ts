import { messageOf, type PermissionLevel, type Policy } from "@baton/protocol";
import { diffOf } from "./files/diff.ts";
import type { SessionPaths } from "./files/session-paths.ts";
import { type Decision, decide, isConfined } from "./permissions/decide.ts";
import { lowerOf } from "./permissions/levels.ts";
import type { Confinement, ExtraPaths, Sandbox } from "./sandbox/sandbox.ts";
import type { Need } from "./tool.ts";

/** What a call of an outside agent touches, as far as the agent has said. */
export type Access =
  | { kind: "read" | "write"; paths: string[] }
  | Extract<Need, { kind: "nothing" | "command" | "fetch" | "external" }>
  /** It left out its command, path or host. No rule is offered, since only one for every call would cover it. */
  | { kind: "unstated" };

/** The session's permissions and sandbox, for an agent that runs its own calls. */
export interface OutsideTools {
  /** The level within the node's cap, and whether the agent must run in the sandbox. */
  confinement(policy: Policy): { level: PermissionLevel; confined: boolean };
  /** Never rejects. */
  judge(tool: string, access: Access, policy: Policy): Promise<Decision>;
  /** A sandbox for one process, with these paths let in. */
  sandbox(extra: ExtraPaths): Promise<Confinement>;
  /** Where a path leads, relative to the root if it lies under it. */
  show(path: string): string;
  diff(path: string, before: string, after: string): string | undefined;
}

export function outsideTools(paths: SessionPaths, cap: PermissionLevel, sandbox: Sandbox): OutsideTools {
  const needsOf = (access: Access): Need[] => {
    if (access.kind === "unstated") return [{ kind: "external" }];
    return "paths" in access
      ? access.paths.map((path) => ({ kind: access.kind, target: paths.locate(path) }))
      : [access];
  };

  async function judge(tool: string, access: Access, policy: Policy): Promise<Decision> {
    const decisions = await Promise.all(needsOf(access).map((need) => decide(tool, need, { policy, cap, paths })));
    const denial = decisions.find(({ verdict }) => verdict === "deny");
    if (denial) return denial;
    const asked = decisions.flatMap((decision) => (decision.verdict === "ask" ? [decision.rules] : []));
    const hasRules = access.kind !== "unstated" && asked.every((rules) => rules.length > 0);
    return { verdict: asked.length > 0 ? "ask" : "allow", rules: hasRules ? [...new Set(asked.flat())] : [] };
  }

  function show(path: string): string {
    try {
      return paths.locate(path).shown;
    } catch {
      return path;
    }
  }

  return {
    show,
    confinement: (policy) => ({ level: lowerOf(policy.level, cap), confined: isConfined({ policy, cap, paths }) }),
    judge: (tool, access, policy) =>
      judge(tool, access, policy).catch((error): Decision => ({ verdict: "deny", message: messageOf(error) })),
    sandbox: (extra) => sandbox.open(extra),
    diff: (path, before, after) => diffOf(show(path), Buffer.from(before), Buffer.from(after)),
  };
}
