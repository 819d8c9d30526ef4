import type { ModelRequest, ToolSpec } from "@baton/protocol";
import { utf8 } from "./json.ts";
import type { Repairs } from "./repairs.ts";
import type { Target } from "./target.ts";

type Encode = (request: ModelRequest, target: Target, repairs: Repairs) => string;

/** Caches the part of a request body before its first message, until the tools, system prompt or settings change. */
export function cachedPreamble(encode: Encode): (...input: Parameters<Encode>) => Uint8Array {
  const cache = new WeakMap<readonly ToolSpec[], { system: string; variant: string; bytes: Uint8Array }>();
  return (request, target, repairs) => {
    const { tools, system } = request;
    const { thinking, effort, maxOutputTokens, contextWindow, official } = target.traits;
    const variant = `${target.key} ${thinking} ${effort} ${maxOutputTokens} ${contextWindow} ${official} ${repairs}`;
    let entry = cache.get(tools);
    if (entry?.system !== system || entry.variant !== variant) {
      entry = { system, variant, bytes: utf8(encode(request, target, repairs)) };
      cache.set(tools, entry);
    }
    return entry.bytes;
  };
}
