import type { DoneReason_Value } from "@baton/protocol";

export const exit = { done: 0, failed: 1, denied: 3, stopped: 130 } as const;

export function exitStatusOf(reason: DoneReason_Value): number {
  return reason === "completed" ? exit.done : reason === "stopped" ? exit.stopped : exit.failed;
}
