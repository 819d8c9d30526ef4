import type { Server } from "node:net";
import { limits, messageOf, type PermissionLevel, type Policy, type Supervisor } from "@baton/protocol";
import { plainText } from "@baton/protocol/text";
import type { Extras } from "./confiner.ts";
import { diffOf } from "./files/diff.ts";
import { OpenFile } from "./files/open-file.ts";
import type { ResolvedPath, SessionPaths } from "./files/session-paths.ts";
import { type Decision, decide, hasOwnNetwork, isConfined, isSandboxed } from "./permissions/decide.ts";
import { lowerOf } from "./permissions/levels.ts";
import type { Confinement } from "./sandbox/sandbox.ts";
import type { Need, Supervision } from "./tool.ts";
import type { ToolEnvironment } from "./toolbox.ts";

/** What a call of an outside agent touches, as far as the agent has said. */
export type Access =
  | { kind: "read" | "write"; paths: string[] }
  | Extract<Need, { kind: "nothing" | "command" | "fetch" | "external" }>
  /** It left out its command, path or host. No rule is offered, since only one for every call would cover it. */
  | { kind: "unstated" };

/** The session's permissions and sandbox, for an agent that runs its own calls. */
export interface OutsideTools {
  isGuest: boolean;
  /** The level within the node's cap, and whether the agent must be confined. A process keeps these from its start. */
  confinement(policy: Policy): { level: PermissionLevel; confined: boolean; sandboxed: boolean; proxied: boolean };
  /** Never rejects. */
  judge(tool: string, access: Access, policy: Policy): Promise<Decision>;
  /** As `SessionToolbox.confine`, with these paths and hosts let in. */
  confine(policy: Policy, extra: Extras): Promise<Confinement | undefined>;
  /** On a free port of the loopback that such a process has. */
  listen(policy: Policy): Promise<Server>;
  supervise(supervisor: Supervisor): Supervision | undefined;
  /** A small file's text. Empty if it is missing, or if the session is a guest that may not see it. */
  readText(path: string): Promise<string>;
  /** Where a path leads, relative to the root if it lies under it. */
  show(path: string): string;
  diff(path: string, before: string, after: string): string | undefined;
}

export function outsideTools(paths: SessionPaths, { confiner, sandbox, permissionsOf }: ToolEnvironment): OutsideTools {
  const locate = (path: string): ResolvedPath => {
    const target = paths.locate(path);
    // A guest's agent opens the path itself, inside its sandbox.
    return paths.isGuest && target.zone === "forbidden" ? { ...target, zone: "outside" } : target;
  };
  const needsOf = (access: Access): Need[] => {
    if (access.kind === "unstated") return [{ kind: "external" }];
    return "paths" in access ? access.paths.map((path) => ({ kind: access.kind, target: locate(path) })) : [access];
  };

  async function judge(tool: string, access: Access, policy: Policy): Promise<Decision> {
    const decisions = await Promise.all(needsOf(access).map((need) => decide(tool, need, permissionsOf(policy))));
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

  async function readText(path: string): Promise<string> {
    try {
      const target = paths.locate(path);
      if (paths.isGuest && target.zone === "forbidden") return "";
      using file = new OpenFile(target, "read");
      return plainText(await file.read(0, Math.min(file.size, limits.maxEditBytes)));
    } catch {
      return "";
    }
  }

  return {
    show,
    readText,
    isGuest: paths.isGuest,
    confinement(policy): ReturnType<OutsideTools["confinement"]> {
      const permissions = permissionsOf(policy);
      const level = lowerOf(policy.level, permissions.cap);
      return {
        level,
        confined: isConfined(permissions),
        sandboxed: isSandboxed(permissions),
        proxied: hasOwnNetwork(permissions),
      };
    },
    judge: (tool, access, policy) =>
      judge(tool, access, policy).catch((error): Decision => ({ verdict: "deny", message: messageOf(error) })),
    confine: (policy, extra) => confiner.confine(sandbox, permissionsOf(policy), extra),
    listen: (policy) => confiner.listen(permissionsOf(policy)),
    supervise: (supervisor) => confiner.supervise(permissionsOf(supervisor.policy()), supervisor),
    diff: (path, before, after) => diffOf(show(path), Buffer.from(before), Buffer.from(after)),
  };
}
