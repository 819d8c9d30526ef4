import { posix, win32 } from "node:path";
import type { Config } from "@baton/config";
import {
  BatonError,
  builtinAgentName,
  CreateRequest,
  isOutsideAgent,
  limits,
  nodeNamed,
  noUsage,
  Placement,
  Settings,
  Workspace,
} from "@baton/protocol";
import { type Actor, ownedBy, type SessionAccess } from "./access.ts";
import {
  checkAgent,
  checkCost,
  checkEffort,
  checkFallback,
  checkLabels,
  checkModel,
  checkName,
  checkPermissions,
  checkRules,
  invalid,
} from "./checks.ts";
import { admits, type NodeState } from "./fleet.ts";
import { mergeSecrets } from "./secrets.ts";
import type { Meta, Options, SessionState } from "./state.ts";
import { checkRepository, checkTask, isTask, mergeTaskSettings, withBranchOf } from "./task.ts";

export function blankSession(
  id: string,
  access: SessionAccess,
  options: Options,
  nowMs: number,
  meta: Partial<Meta> = {},
): SessionState {
  const { kind } = options.workspace;
  const times = { createdAtMs: nowMs, updatedAtMs: nowMs };
  return {
    id,
    parentId: null,
    version: 0,
    access,
    meta: { title: "", folder: "", pinned: false, platform: "", origin: "local", ...times, ...meta },
    options: { ...options, workspace: { ...options.workspace, repo: withBranchOf(id, options.workspace.repo) } },
    status: { state: "idle", waitingSinceMs: 0 },
    inbox: [],
    log: { head: 0, usage: noUsage },
    turn: { number: 0, pending: [], children: [] },
    assignment: { epoch: 0, holder: null, controlVersion: 0, recoveries: 0 },
    location: { node: "", nodeId: "", arrivalEpoch: 0, moveTo: "", visited: [] },
    files: {
      site: kind === "fixed" || kind === "portable" ? "home" : "owned",
      treeVersion: 0,
      checkpointProblem: "",
      hasBackground: false,
      handedOff: false,
    },
  };
}

/** The settings whose defaults depend on the agent. An outside agent gets no model unless the user names one. */
function defaultsFor(agent: string, config: Config): Pick<Settings, "agent" | "model" | "maxRounds"> {
  if (isOutsideAgent(agent)) return { agent, model: "", maxRounds: config.agent.maxOutsideRounds };
  return { agent: builtinAgentName, model: config.model ?? "", maxRounds: config.agent.maxRounds };
}

/** A new agent takes its own defaults. A round limit that the user set stays. */
function withAgent(settings: Settings, agent: string, config: Config): Settings {
  const before = defaultsFor(settings.agent, config);
  if (agent === before.agent) return settings;
  const { model, maxRounds } = defaultsFor(agent, config);
  return {
    ...settings,
    agent,
    model,
    maxRounds: settings.maxRounds === before.maxRounds ? maxRounds : settings.maxRounds,
  };
}

/** `current` with whatever `asked` sets. */
export function mergeSettings(current: Settings, asked: Settings = Settings.create(), config: Config): Settings {
  const base = asked.agent ? withAgent(current, checkAgent(asked.agent), config) : current;
  const task = mergeTaskSettings(base, asked);
  const becomesTask = isTask(task) && !isTask(base) && base.maxRounds === defaultsFor(base.agent, config).maxRounds;
  return {
    ...task,
    agent: base.agent,
    fallback: asked.fallback.length > 0 ? checkFallback(asked.fallback) : base.fallback,
    model: asked.model ? checkModel(asked.model) : base.model,
    effort: asked.effort ? checkEffort(asked.effort) : base.effort,
    permissions: asked.permissions ? checkPermissions(asked.permissions) : base.permissions,
    allow: checkRules([...base.allow, ...asked.allow]),
    deny: checkRules([...base.deny, ...asked.deny]),
    secrets: mergeSecrets(base.secrets, asked.secrets),
    maxRounds: asked.maxRounds || Math.max(base.maxRounds, becomesTask ? limits.tasks.rounds : 0),
    maxCostUsd: checkCost(asked.maxCostUsd) || base.maxCostUsd,
  };
}

/** The whole name of a node that a session of `owner` is to need. It would wait for ever for another user's. */
export function usableNode(nodes: readonly NodeState[], name: string, owner: string): string {
  const node = nodeNamed(nodes, name);
  if (admits(node, { owner }) !== "none") return node.name;
  const advice = "Use a server, or join a machine of your own: `baton node invite` prints the command.";
  throw new BatonError("forbidden", `${node.name} runs only ${node.owner}'s sessions. ${advice}`);
}

export function resolvePlacement(asked: Placement, nodes: readonly NodeState[], owner: string): Placement {
  const { node, preferNode } = asked;
  return {
    node: node && usableNode(nodes, node, owner),
    preferNode: preferNode && nodeNamed(nodes, preferNode).name,
    labels: checkLabels(asked.labels),
  };
}

function resolveWorkspace(
  asked: Workspace,
  placement: Placement,
  nodes: readonly NodeState[],
  owner: string,
): Options["workspace"] {
  const { kind } = asked;
  const dir = checkName("A directory", asked.dir, 4096);
  if (kind === "shared") throw invalid("Only a subagent has a shared workspace.");
  if (asked.repo && (kind !== "scratch" || dir))
    throw invalid("A repository is cloned into a scratch workspace of its own.");
  if (kind === "scratch") return { kind, node: "", dir, repo: asked.repo && checkRepository(asked.repo) };
  const name = asked.node || placement.node || placement.preferNode;
  if (!name) throw invalid("A directory is on one node. Name it with --node.");
  const node = usableNode(nodes, name, owner);
  if (placement.node && placement.node !== node) {
    throw invalid(`The directory is on ${node}, so the session can't start on ${placement.node}.`);
  }
  if (!posix.isAbsolute(dir) && !win32.isAbsolute(dir)) {
    throw invalid(`The directory on ${node} must be an absolute path, not "${dir}".`);
  }
  return { kind, node, dir };
}

export function titleFrom(text: string): string {
  const [line = ""] = text.trimStart().slice(0, 1000).split("\n");
  const characters = [...line.replace(/[\s\p{Cc}\p{Cs}]+/gu, " ").trim()];
  return characters.length > 60 ? `${characters.slice(0, 59).join("").trimEnd()}…` : characters.join("");
}

/** A schedule or a trigger. */
export interface Starter {
  origin: "schedule" | "trigger";
  startedBy: string;
}

interface Surroundings {
  actor: Actor;
  config: Config;
  nodes: readonly NodeState[];
  nowMs: number;
  starter?: Starter;
}

export function createSession(
  id: string,
  request: CreateRequest = CreateRequest.create(),
  { actor, config, nodes, nowMs, starter }: Surroundings,
): SessionState {
  const { name, fallback, permissions } = config.agent;
  const defaults = {
    ...defaultsFor(name, config),
    fallback,
    permissions,
    allow: [],
    deny: [],
    secrets: [],
    maxCostUsd: 0,
  };
  const placement = resolvePlacement(request.placement ?? Placement.create(), nodes, actor.userId);
  const workspace = resolveWorkspace(request.workspace ?? Workspace.create(), placement, nodes, actor.userId);
  const settings = mergeSettings(defaults, request.settings, config);
  if (starter && !request.settings?.maxRounds) settings.maxRounds = Math.max(settings.maxRounds, limits.tasks.rounds);
  checkTask({ settings, workspace });
  const busyMode = request.busyMode ?? config.display.busyInputMode;
  const requested = workspace.node || placement.node || placement.preferNode;
  const platform = checkName("A platform's name", request.platform);
  return blankSession(id, ownedBy(actor), { settings, placement, workspace, busyMode }, nowMs, {
    title: checkName("A title", request.title.trim(), limits.maxTitleChars),
    folder: checkName("A folder's name", request.folder.trim()),
    platform,
    origin: platform ? "platform" : (nodes.find(({ name }) => name === requested)?.profile.kind ?? "local"),
    ...starter,
  });
}

export function wasDeleted(id: string): BatonError {
  return new BatonError("not_found", `Session ${id} was deleted, for good.`);
}
