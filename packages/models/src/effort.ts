import type { Effort } from "@baton/protocol";
import type { Repairs } from "./repairs.ts";
import type { Target } from "./target.ts";

/** The level that was asked for, or the nearest one that the model has not refused. */
export function effortOf({ traits }: Target, repairs: Repairs): Effort | undefined {
  if (repairs.includes("no_effort")) return undefined;
  let { effort } = traits;
  if (effort === "max" && repairs.includes("no_max_effort")) effort = "xhigh";
  if (effort === "xhigh" && repairs.includes("no_xhigh_effort")) effort = "high";
  if (effort === "minimal" && repairs.includes("no_minimal_effort")) effort = "low";
  return effort;
}

/** Both of OpenAI's APIs turn reasoning on and off by its effort. */
export function openAiEffort(target: Target, repairs: Repairs): Effort | "none" | undefined {
  const { thinking, effort } = target.traits;
  if (effort) return effortOf(target, repairs);
  if (thinking === undefined || repairs.includes("default_thinking")) return undefined;
  return thinking ? "medium" : "none";
}
