import {
  BatonError,
  describeAgent,
  describeUsage,
  isOutsideAgent,
  limits,
  Settings,
  splitModelName,
  type Update,
  usesOwnLogin,
} from "@baton/protocol";
import type { Topic } from "@baton/transcript";
import { checkName, invalid } from "../checks.ts";
import { mergeSettings } from "../create.ts";
import type { SessionEdit } from "../edit.ts";
import { hasCapability, nodeById } from "../fleet.ts";
import { agentMisfit, reachesModel } from "../placement/place.ts";
import { alwaysRules, forgetAlways } from "../rules.ts";
import { holderOf } from "../state.ts";
import { checkTask } from "../task.ts";
import type { Transaction } from "../transaction.ts";

const busyModes = {
  interrupt: "a message sent during a turn redirects it at once",
  queue: "a message sent during a turn waits for a turn of its own",
  steer: "a message sent during a turn reaches the agent after its current tool calls",
};

export function show({ session }: SessionEdit, topic: Topic, tx: Transaction): string {
  const { config } = tx;
  const { settings, busyMode } = session.options;
  const listed = (label: string, list: readonly string[]): string =>
    list.length > 0 ? `\n${label}: ${list.join(", ")}` : "";
  switch (topic) {
    case "busy":
      return `Busy mode is ${busyMode}: ${busyModes[busyMode]}.`;
    case "agent":
      return `Agent: ${describeAgent(settings)}${listed("Falls back on", settings.fallback)}`;
    case "model":
      if (usesOwnLogin(settings)) return `Model: ${settings.agent}'s own`;
      return `Model: ${settings.model || config.model || "its node's own"}`;
    case "effort": {
      const configured = config.providers[splitModelName(settings.model).provider]?.effort;
      const effort = settings.effort ?? `default${configured ? ` (${configured})` : ""}`;
      return `Effort: ${effort}${isOutsideAgent(settings.agent) ? `. ${settings.agent} uses its own setting.` : ""}`;
    }
    case "secret":
      return `Secrets: ${settings.secrets.join(", ") || "none"}. A change holds from the next turn.`;
    case "title":
      return `Title: ${session.meta.title}`;
    case "usage":
      return describeUsage(session.log.usage);
    case "permissions":
      return [
        `Permissions: ${settings.permissions}`,
        listed("Allowed in this session", settings.allow),
        listed("Allowed always", alwaysRules(tx, session)),
        listed("Allowed by config.yaml", config.agent.allow),
        listed("Denied in this session", settings.deny),
        listed("Denied by config.yaml", config.agent.deny),
      ].join("");
  }
}

export function changeSettings(edit: SessionEdit, asked: Settings | undefined, tx: Transaction): void {
  const { session } = edit;
  const settings = mergeSettings(session.options.settings, asked, tx.config);
  const { fleet } = tx;
  const needs = { ...session, options: { ...session.options, settings } };
  checkTask(needs.options);
  const candidates = fleet.nodes.filter(({ id }) => (holderOf(session) ?? id) === id);
  const misfits = candidates.map((node) => agentMisfit(node, settings));
  if (asked?.agent && misfits[0] && misfits.every(Boolean)) {
    const cause =
      misfits.length === 1 ? `${candidates[0]?.name} ${misfits[0][0]}` : `No node can run ${settings.agent}`;
    throw invalid(`${cause}. \`baton agent list\` shows which nodes have which agents.`);
  }
  if (settings.agent !== session.options.settings.agent) session.log.agentCommands = undefined;
  if (asked?.model && candidates.length > 0 && !candidates.some((node) => reachesModel(node, needs, fleet))) {
    const where = session.assignment.holder ? `${session.location.node} can't` : "No node can";
    throw invalid(`${where} reach ${settings.model}. \`baton model list\` shows the providers there are.`);
  }
  const holder = nodeById(fleet, holderOf(session));
  if (asked?.deny.length && holder && !hasCapability(holder, "deny-rules"))
    throw new BatonError(
      "conflict",
      `${holder.name} is too old for deny rules. Stop the turn first, or upgrade Baton there.`,
    );
  session.options.settings = settings;
  edit.effects.updated = edit.effects.controlChanged = true;
}

export function update(edit: SessionEdit, request: Update, tx: Transaction): string {
  const { session } = edit;
  const title =
    request.title === undefined ? session.meta.title : checkName("A title", request.title.trim(), limits.maxTitleChars);
  if (request.title !== undefined && !title) throw invalid("A title can't be empty.");
  const folder = checkName("A folder's name", request.folder?.trim() ?? session.meta.folder);
  changeSettings(edit, Settings.create(request), tx);
  if (request.maxCostUsd === 0) session.options.settings.maxCostUsd = 0;
  session.meta = { ...session.meta, title, folder, pinned: request.pinned ?? session.meta.pinned };
  session.options.busyMode = request.busyMode ?? session.options.busyMode;

  if (request.busyMode) return show(edit, "busy", tx);
  if (request.agent || request.fallback.length > 0) return show(edit, "agent", tx);
  if (request.secrets.length > 0) return show(edit, "secret", tx);
  if (request.effort) return show(edit, "effort", tx);
  if (request.model) return show(edit, "model", tx);
  if (request.permissions || request.allow.length + request.deny.length > 0) return show(edit, "permissions", tx);
  return request.title ? show(edit, "title", tx) : "Changed.";
}

export function forgetRule(edit: SessionEdit, rule: string, tx: Transaction): string {
  const { session } = edit;
  const { allow, deny } = session.options.settings;
  if (deny.includes(rule)) {
    // An allow rule of the same text stays, to be forgotten by itself.
    session.options.settings = { ...session.options.settings, deny: deny.filter((other) => other !== rule) };
    edit.effects.updated = edit.effects.controlChanged = true;
    return show(edit, "permissions", tx);
  }
  if (!allow.includes(rule) && !alwaysRules(tx, session).includes(rule)) {
    throw invalid(`Neither this session nor an "always" allows ${rule.slice(0, 100)}. /permissions lists the rules.`);
  }
  session.options.settings = {
    ...session.options.settings,
    allow: session.options.settings.allow.filter((other) => other !== rule),
  };
  forgetAlways(tx, session, rule);
  edit.effects.updated = edit.effects.controlChanged = true;
  return show(edit, "permissions", tx);
}
