import {
  type BusyMode_Value,
  builtinAgentName,
  efforts,
  isOutsideAgent,
  type PermissionLevel,
  permissionLevels,
  type Session,
  type Update,
} from "@baton/protocol";
import { Bot, Gauge, Shield, Sparkles, Split } from "lucide-react";
import type { ReactNode } from "react";
import { act } from "../state/client.ts";
import { useCluster, useNodes } from "../state/cluster.ts";
import { useSessionList } from "../state/session-list.ts";
import { Picker } from "../ui/buttons.tsx";
import { ask } from "../ui/Dialog.tsx";

const levels: Record<PermissionLevel, string> = {
  "read-only": "changes nothing",
  ask: "asks before edits and commands",
  edit: "edits freely, asks before commands",
  sandboxed: "edits freely, runs commands confined",
  full: "never asks",
};

const busyModes: Record<BusyMode_Value, string> = {
  interrupt: "redirects the turn at once",
  steer: "is read after the current calls",
  queue: "waits for a turn of its own",
};

const capitalised = (word: string): string => word.charAt(0).toUpperCase() + word.slice(1);

interface SettingProps {
  /** Empty for the cluster's default. */
  value: string;
  onPick(value: string): void;
}

export function PermissionPicker({ value, onPick }: SettingProps): ReactNode {
  return (
    <Picker icon={Shield} label="Permissions" shown={capitalised(value || "permissions")} value={value} onPick={onPick}>
      {!value && <option value="">The cluster's default</option>}
      {permissionLevels.map((level) => (
        <option key={level} value={level}>
          {capitalised(level)}: {levels[level]}
        </option>
      ))}
    </Picker>
  );
}

/** Shown only where there is a choice. */
export function AgentPicker({ value, onPick }: SettingProps): ReactNode {
  const nodes = useNodes();
  const current = value || builtinAgentName;
  const names = new Set([builtinAgentName, current, ...nodes.flatMap(({ agents }) => agents.map(({ name }) => name))]);
  const where = (name: string): string => {
    if (!isOutsideAgent(name)) return "built in";
    const places = nodes.flatMap((node) =>
      node.agents
        .filter((offer) => offer.name === name)
        .map(({ login }) => (login === "no" ? `${node.name} (not logged in)` : node.name)),
    );
    return places.length > 3 ? `on ${places.length} nodes` : `on ${places.join(", ") || "no node"}`;
  };
  if (names.size === 1) return null;
  return (
    <Picker icon={Bot} label="Agent" shown={current} value={current} onPick={onPick}>
      {[...names].map((name) => (
        <option key={name} value={name}>
          {name}: {where(name)}
        </option>
      ))}
    </Picker>
  );
}

/** Providers aren't asked for their models, so the choices are those in use, and any other can be typed. */
export function ModelPicker({ agent, value, onPick }: SettingProps & { agent: string }): ReactNode {
  const status = useCluster((cluster) => cluster.status);
  const recent = useSessionList(({ sessions }) =>
    [...new Set(sessions.slice(0, 200).map(({ settings }) => settings?.model))].sort().join("\n"),
  );
  const preset = status?.model?.ok ? status.model.detail : "";
  const nodes = status?.nodes ?? [];
  const outside = isOutsideAgent(agent);
  const current = value || (outside ? "" : preset);
  const unset = outside ? "Its own model" : "No model";
  const models = new Set([current, preset, ...nodes.map(({ model }) => model), ...recent.split("\n")].filter(Boolean));
  async function pick(model: string): Promise<void> {
    const providers = new Set([...(status?.relayedProviders ?? []), ...nodes.flatMap((node) => node.providers)]);
    const field = { label: "Provider/model", value: "", suggestions: [...providers].map((name) => `${name}/`) };
    const chosen = model === "other" ? await ask({ title: "Use another model", action: "Use", field }) : model;
    if (chosen) onPick(chosen);
  }
  return (
    <Picker icon={Sparkles} label="Model" shown={current.replace(/^.*\//, "") || unset} value={current} onPick={pick}>
      {!current && <option value="">{unset}</option>}
      {[...models].map((model) => (
        <option key={model}>{model}</option>
      ))}
      <option value="other">Another model…</option>
    </Picker>
  );
}

/** Outside agents have their own setting. */
export function EffortPicker({ agent, value, onPick }: SettingProps & { agent: string }): ReactNode {
  if (isOutsideAgent(agent)) return null;
  const current = value || "default";
  const shown = current === "default" ? "Effort" : capitalised(current);
  return (
    <Picker icon={Gauge} label="Effort" shown={shown} value={current} onPick={onPick}>
      <optgroup label="How hard it reasons">
        {["default", ...efforts].map((level) => (
          <option key={level} value={level}>
            {capitalised(level)}
          </option>
        ))}
      </optgroup>
    </Picker>
  );
}

export function SessionSettings({ session: { id, settings, busyMode } }: { session: Session }): ReactNode {
  const update = (value: Partial<Update>): unknown => act(id, { $case: "update", value });
  return (
    <>
      <PermissionPicker
        value={settings?.permissions ?? ""}
        onPick={(permissions): unknown => update({ permissions })}
      />
      <Picker
        icon={Split}
        label="Busy mode"
        shown={capitalised(busyMode)}
        value={busyMode}
        onPick={(mode): unknown => update({ busyMode: mode as BusyMode_Value })}
      >
        <optgroup label="A message sent during a turn">
          {Object.entries(busyModes).map(([mode, effect]) => (
            <option key={mode} value={mode}>
              {capitalised(mode)}: {effect}
            </option>
          ))}
        </optgroup>
      </Picker>
      <AgentPicker value={settings?.agent ?? ""} onPick={(agent): unknown => update({ agent })} />
      <ModelPicker
        agent={settings?.agent ?? ""}
        value={settings?.model ?? ""}
        onPick={(model): unknown => update({ model })}
      />
      <EffortPicker
        agent={settings?.agent ?? ""}
        value={settings?.effort ?? ""}
        onPick={(effort): unknown => update({ effort })}
      />
    </>
  );
}
