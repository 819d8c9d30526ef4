import { statSync } from "node:fs";
import { BatonError, type PermissionLevel } from "@baton/protocol";
import { type StateFile, stateFile } from "./state-file.ts";

/** The flags that `up` and `join` share. Only those that were given are present. */
export interface NodeFlags {
  name?: string;
  kind?: "local" | "server";
  label?: Record<string, string>;
  slots?: number;
  root?: string[];
  maxPermissions?: PermissionLevel;
  deny?: string[];
  trustGuests?: boolean;
  ephemeral?: boolean;
  shared?: boolean;
  /** In milliseconds. */
  drainTimeout?: number;
}

export interface JoinFlags extends NodeFlags {
  url?: string;
  natsUrl?: string;
}

/** With the last checkpoints, this fits the 30 s that Kubernetes waits by default before it kills a container. */
export const defaultDrainMs = 20_000;

export function checkRoots({ root = [] }: NodeFlags): void {
  for (const path of root) {
    if (statSync(path, { throwIfNoEntry: false })?.isDirectory()) continue;
    throw new BatonError("invalid", `The root ${path} is not a directory. Create it, or pass another --root.`);
  }
}

export function toArguments(flags: NodeFlags): string[] {
  const values = {
    name: [flags.name],
    kind: [flags.kind],
    label: Object.entries(flags.label ?? {}).map(([key, value]) => `${key}=${value}`),
    slots: [flags.slots],
    root: flags.root ?? [],
    "max-permissions": [flags.maxPermissions],
    deny: flags.deny ?? [],
    "drain-timeout": [`${flags.drainTimeout ?? defaultDrainMs}ms`],
  };
  const valued = Object.entries(values).flatMap(([flag, given]) =>
    given.filter((value) => value !== undefined).map((value) => `--${flag}=${value}`),
  );
  const switches = { "--ephemeral": flags.ephemeral, "--shared": flags.shared, "--trust-guests": flags.trustGuests };
  return [...valued, ...Object.entries(switches).flatMap(([flag, isOn]) => (isOn ? [flag] : []))];
}

export function joinFlagsFile(home: string): StateFile<JoinFlags> {
  // Going on without them could lift the limits that the node's owner set.
  return stateFile(home, "join-flags.json", "Run `baton join --reset` with the node's flags.");
}

/** How `up` last ran in a home, so that the chat can start it again with the same limits and data. */
export function lastUpFile(home: string): StateFile<{ nodeArguments: string[]; hasExternalDatabase: boolean }> {
  return stateFile(home, "last-up.json", "Run `baton up`.");
}
