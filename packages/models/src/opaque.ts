import { isObject, parseJson } from "./json.ts";
import type { HistoryRepair } from "./repairs.ts";
import type { Target } from "./wire.ts";

/** What the `opaque` string of a message or a call holds. */
export interface Opaque {
  /** In the wire format's own shape. */
  data?: unknown;
  /** What the provider refused in the messages before this one. Being in the log, it holds on every node. */
  repairs?: HistoryRepair[];
}

export function seal(target: Target, { data, repairs }: Opaque): string {
  return data === undefined && !repairs ? "" : JSON.stringify({ from: target.key, data, repairs });
}

/** Empty unless `target` made it. */
export function unseal(target: Target, sealed: string): Opaque {
  const opaque = sealed && parseJson(sealed);
  return isObject(opaque) && opaque.from === target.key ? opaque : {};
}
