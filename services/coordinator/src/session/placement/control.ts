import { traitsOf } from "@baton/config";
import { type Assignment, type Control, type InboxItem, limits, splitModelName } from "@baton/protocol";
import type { Draft } from "../draft.ts";
import { type Scene, workspaceOwner } from "../scene.ts";
import { viewOf, workspaceOf } from "../state.ts";
import { modelOn } from "./place.ts";

function isForHolder(item: InboxItem | undefined): item is InboxItem {
  return item !== undefined && !(item.kind?.$case === "message" && item.kind.value.kind === "prompt");
}

export function controlOf(draft: Draft, scene: Scene): Control {
  const { session, items } = draft;
  const { config, fleet, rules } = scene;
  const holder = fleet.nodes.find(({ id }) => id === session.holder);
  const model = holder ? modelOn(holder, session, fleet) : session.settings.model;
  const { provider } = splitModelName(model);
  const relayed = Object.hasOwn(config.providers, provider) ? config.providers[provider] : undefined;
  return {
    version: session.controlVersion,
    settings: { ...session.settings, model, allow: [...config.agent.allow, ...rules, ...session.settings.allow] },
    items: session.inbox.map(({ id }) => items.get(id)).filter(isForHolder),
    handOff: session.handOff,
    handOffWithinMs: session.handOffByMs ? Math.max(session.handOffByMs - scene.nowMs, 0) : limits.handOffDeadlineMs,
    workspace: workspaceOf(workspaceOwner(draft, scene).session),
    relayedProvider: relayed ? JSON.stringify(traitsOf(relayed)) : "",
  };
}

export function assignmentOf(draft: Draft, scene: Scene): Assignment {
  const { session } = draft;
  const { site, arrivalEpoch, treeVersion, checkpointProblem } = workspaceOwner(draft, scene).session;
  return {
    session: viewOf(draft),
    epoch: session.epoch,
    boot: session.boot,
    control: controlOf(draft, scene),
    records: draft.assigned?.bytes ?? new Uint8Array(),
    site,
    arrivalEpoch,
    treeVersion,
    checkpointFailed: checkpointProblem !== "",
  };
}
