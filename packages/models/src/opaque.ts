import { isObject, parseJson } from "./json.ts";
import type { HistoryRepair } from "./repairs.ts";
import type { Target } from "./target.ts";

/** What the `opaque` string of a message or a call holds. */
export interface Opaque {
  /** In the wire format's own shape. */
  data?: unknown;
  /** Repairs applied to the messages before this one. They are logged so that every node applies them. */
  repairs?: HistoryRepair[];
  /** The hashes of the tools whose schemas the provider refused. */
  refusedTools?: string[];
}

export function encodeOpaque(target: Target, opaque: Opaque): string {
  return Object.values(opaque).every((value) => value === undefined)
    ? ""
    : JSON.stringify({ from: target.key, ...opaque });
}

/** Empty unless `target` made it. */
export function decodeOpaque(target: Target, encoded: string): Opaque {
  const opaque = encoded && parseJson(encoded);
  return isObject(opaque) && opaque.from === target.key ? opaque : {};
}
