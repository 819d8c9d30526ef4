import { isObject, parseJson } from "./json.ts";
import type { HistoryRepair } from "./repairs.ts";
import type { Target } from "./wire.ts";

/** What the `opaque` string of a message or a call holds. */
export interface Opaque {
  /** In the wire format's own shape. */
  data?: unknown;
  /** What the provider refused in the messages before this one. Being in the log, it holds on every node. */
  repairs?: HistoryRepair[];
  /** The marks of the tools whose schemas the provider refused. */
  refusedTools?: string[];
}

export function seal(target: Target, opaque: Opaque): string {
  return Object.values(opaque).every((value) => value === undefined)
    ? ""
    : JSON.stringify({ from: target.key, ...opaque });
}

/** Empty unless `target` made it. */
export function unseal(target: Target, sealed: string): Opaque {
  const opaque = sealed && parseJson(sealed);
  return isObject(opaque) && opaque.from === target.key ? opaque : {};
}
