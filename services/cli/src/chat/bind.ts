import { type Action, BatonError, type Pending, type QueueItem, type QueueTarget } from "@baton/protocol";

/** What the user was looking at when they pressed Enter. */
export interface VisibleState {
  queue: readonly QueueItem[];
  pending?: Pending;
}

/**
 * Names the prompt or call that was on the screen, so that a change from another window can't redirect the action.
 * Undefined for an action that refers to neither.
 */
export function bindToShown(kind: Action["kind"], { queue, pending }: VisibleState): Action["kind"] {
  // A position that isn't shown is left to the coordinator, which says what would be right.
  const byId = (target?: QueueTarget): QueueTarget => {
    const position = target?.position ?? 0;
    return { position, itemId: queue[position - 1]?.id ?? "" };
  };
  switch (kind?.$case) {
    case "queueRemove":
      return { ...kind, value: byId(kind.value) };
    case "queueEdit":
      return { ...kind, value: { ...kind.value, target: byId(kind.value.target) } };
    case "queueMove":
      return { ...kind, value: { ...kind.value, target: byId(kind.value.target) } };
    case "answer": {
      const { decision } = kind.value;
      const wanted = decision === "reply" ? "question" : "approval";
      if (!pending || (decision !== "deny" && pending.kind !== wanted)) {
        throw new BatonError("conflict", `No ${wanted} was showing when you typed that.`);
      }
      return { ...kind, value: { ...kind.value, callId: pending.callId } };
    }
    default:
      return undefined;
  }
}
