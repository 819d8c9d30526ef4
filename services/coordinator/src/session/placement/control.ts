import { traitsOf } from "@baton/config";
import { type Assignment, builtinAgentName, type Control, limits, splitModelName } from "@baton/protocol";
import { hasBudgets } from "../budgets.ts";
import { isPrompt, type SessionEdit } from "../edit.ts";
import { nodeById } from "../fleet.ts";
import { alwaysRules } from "../rules.ts";
import { holderOf, viewOf, workspaceOf } from "../state.ts";
import { type Transaction, workspaceOwner } from "../transaction.ts";
import { defaultModelOn, modelOn } from "./place.ts";

export function controlOf(edit: SessionEdit, tx: Transaction): Control {
  const { session, items } = edit;
  const { config, fleet } = tx;
  const holder = nodeById(fleet, holderOf(session));
  const handOff = session.assignment.holder?.handOff;
  const model = holder ? modelOn(holder, session, fleet) : session.options.settings.model;
  const builtinModel = (holder && defaultModelOn(holder, fleet)) || builtinAgentName;
  const fallback = session.options.settings.fallback.map((name) => (name === builtinAgentName ? builtinModel : name));
  const named = [model, ...fallback].map((name) => splitModelName(name).provider);
  const relayed = Object.entries(config.providers).filter(([name]) => named.includes(name));
  return {
    version: session.assignment.controlVersion,
    settings: {
      ...session.options.settings,
      model,
      fallback,
      allow: [...config.agent.allow, ...alwaysRules(tx, session), ...session.options.settings.allow],
      deny: [...config.agent.deny, ...session.options.settings.deny],
    },
    items: session.inbox.flatMap(({ id }) => items.get(id) ?? []).filter((item) => !isPrompt(item)),
    handOff: handOff !== undefined,
    handOffWithinMs: handOff?.byMs ? Math.max(handOff.byMs - tx.nowMs, 0) : limits.handOffDeadlineMs,
    isBudgeted: hasBudgets(config),
    workspace: workspaceOf(workspaceOwner(edit, tx).session),
    relayedProviders: Object.fromEntries(relayed.map(([name, provider]) => [name, JSON.stringify(traitsOf(provider))])),
  };
}

export function assignmentOf(edit: SessionEdit, tx: Transaction): Assignment {
  const { session } = edit;
  const { files, location } = workspaceOwner(edit, tx).session;
  return {
    session: viewOf(edit),
    epoch: session.assignment.epoch,
    boot: session.assignment.holder?.boot ?? 0,
    control: controlOf(edit, tx),
    records: edit.effects.assigned?.bytes ?? new Uint8Array(),
    ownerRole: session.access.ownerRole,
    isGuest: workspaceOwner(edit, tx).session.assignment.holder?.isGuest ?? false,
    site: files.site,
    arrivalEpoch: location.arrivalEpoch,
    movedEpoch: location.movedEpoch ?? location.arrivalEpoch,
    treeVersion: files.treeVersion,
    checkpointFailed: files.checkpointProblem !== "",
  };
}
