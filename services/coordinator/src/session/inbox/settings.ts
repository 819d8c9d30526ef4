import { BatonError, describeUsage, limits, type Move, nodeNamed, Settings, type Update } from "@baton/protocol";
import type { Topic } from "@baton/transcript";
import { checkName, invalid } from "../checks.ts";
import { mergeSettings } from "../create.ts";
import type { Draft } from "../draft.ts";
import { misfitOf, reachesModel } from "../placement/place.ts";
import type { Scene } from "../scene.ts";

const busyModes = {
  interrupt: "a message sent during a turn redirects it at once",
  queue: "a message sent during a turn waits for a turn of its own",
  steer: "a message sent during a turn reaches the agent after its current tool calls",
};

export function show({ session }: Draft, topic: Topic, { config, rules }: Scene): string {
  const { settings, busyMode } = session;
  const listed = (label: string, list: readonly string[]): string =>
    list.length > 0 ? `\n${label}: ${list.join(", ")}` : "";
  switch (topic) {
    case "busy":
      return `Busy mode is ${busyMode}: ${busyModes[busyMode]}.`;
    case "model":
      return `Model: ${settings.model || config.model || "its node's own"}`;
    case "title":
      return `Title: ${session.title}`;
    case "usage":
      return describeUsage(session.usage);
    case "permissions":
      return [
        `Permissions: ${settings.permissions}`,
        listed("Allowed in this session", settings.allow),
        listed("Allowed always", rules),
        listed("Allowed by config.yaml", config.agent.allow),
      ].join("");
  }
}

export function changeSettings(draft: Draft, asked: Settings | undefined, scene: Scene): void {
  const { session } = draft;
  const settings = mergeSettings(session.settings, asked);
  const { fleet } = scene;
  const needs = { ...session, settings };
  const candidates = fleet.nodes.filter(({ id }) => session.holder === null || id === session.holder);
  if (asked?.model && candidates.length > 0 && !candidates.some((node) => reachesModel(node, needs, fleet))) {
    const where = session.holder ? `${session.node} can't` : "No node can";
    throw invalid(`${where} reach ${settings.model}. \`baton model list\` shows the providers there are.`);
  }
  session.settings = settings;
  draft.updated = draft.controlChanged = true;
}

export function update(draft: Draft, request: Update, scene: Scene): string {
  const { session } = draft;
  const title =
    request.title === undefined ? session.title : checkName("A title", request.title.trim(), limits.maxTitleChars);
  if (request.title !== undefined && !title) throw invalid("A title can't be empty.");
  const folder = checkName("A folder's name", request.folder?.trim() ?? session.folder);
  changeSettings(draft, Settings.create(request), scene);
  if (request.maxCostUsd === 0) session.settings.maxCostUsd = 0;
  Object.assign(session, {
    title,
    folder,
    pinned: request.pinned ?? session.pinned,
    busyMode: request.busyMode ?? session.busyMode,
  });

  if (request.busyMode) return show(draft, "busy", scene);
  if (request.model) return show(draft, "model", scene);
  if (request.permissions || request.allow.length > 0) return show(draft, "permissions", scene);
  return request.title ? show(draft, "title", scene) : "Changed.";
}

export function forgetRule(draft: Draft, rule: string, scene: Scene): string {
  const { session } = draft;
  if (!session.settings.allow.includes(rule) && !scene.rules.includes(rule)) {
    throw invalid(`Neither this session nor an "always" allows ${rule.slice(0, 100)}. /permissions lists the rules.`);
  }
  session.settings = { ...session.settings, allow: session.settings.allow.filter((other) => other !== rule) };
  scene.rules = scene.rules.filter((other) => other !== rule);
  draft.updated = draft.controlChanged = true;
  return show(draft, "permissions", scene);
}

export function move(draft: Draft, request: Move, { fleet }: Scene): string {
  const { session } = draft;
  const { workspace, placement } = session;
  const target = nodeNamed(fleet.nodes, request.node);
  const { name } = target;
  const comesHome = name === workspace.node && session.site === "owned";
  if (name === (session.node || workspace.node) && !comesHome) {
    session.moveTo = "";
    return `The session is already on ${name}.`;
  }
  const misfit = misfitOf(target, session, fleet);
  if (misfit) throw new BatonError("conflict", `The session can't move to ${name}, which ${misfit[0]}.`);
  if (session.checkpointProblem) {
    throw new BatonError(
      "conflict",
      `The session stays on ${session.node} until a checkpoint succeeds. ${session.checkpointProblem}`,
    );
  }
  if (workspace.kind === "fixed" && !request.copyDirectory) {
    const message = `Moving copies ${workspace.dir} from ${workspace.node} into the cluster, without what git ignores. Add --yes to go ahead.`;
    throw new BatonError("needs_consent", message);
  }
  if (workspace.kind === "fixed") workspace.kind = "portable";
  session.placement = { ...placement, node: placement.node && name };
  session.moveTo = name;
  draft.updated = draft.controlChanged = true;
  return `Moving to ${name}${session.holder ? " at the end of this round" : ""}.`;
}
