// Users take turns at the slots: the one who was served longest ago goes next. One user's sessions go in the order they came.
import type { SessionEdit } from "../edit.ts";
import type { NodeState } from "../fleet.ts";
import type { SessionState } from "../state.ts";
import type { InLine, Transaction } from "../transaction.ts";

type Place = Pick<InLine, "owner" | "waitingSinceMs">;

function placeOf({ access, status }: SessionState): Place {
  return { owner: access.owner, waitingSinceMs: status.waitingSinceMs };
}

function goesBefore(a: Place, b: Place, { servedAt }: Transaction): boolean {
  const [first, second] = [servedAt.get(a.owner) ?? 0, servedAt.get(b.owner) ?? 0];
  return first === second ? a.waitingSinceMs < b.waitingSinceMs : first < second;
}

export function noteServed({ access }: SessionState, { servedAt }: Transaction): void {
  servedAt.set(access.owner, Math.max(0, ...servedAt.values()) + 1);
}

/** Whether the node's next free slot is due to another user's session, which is not in this transaction. */
export function isDueToAnother(node: NodeState, session: SessionState, tx: Transaction): boolean {
  const own = placeOf(session);
  return tx.lineFronts.some(
    (front) => front.owner !== own.owner && front.wantedNodes?.includes(node.id) && goesBefore(front, own, tx),
  );
}

/** Each is chosen after the one before it has been settled, and its owner perhaps served. `edits` are in the order they came. */
export function* inFairOrder(edits: readonly SessionEdit[], tx: Transaction): Generator<SessionEdit> {
  const queues = new Map<string, SessionEdit[]>();
  for (const edit of edits) {
    const { owner } = edit.session.access;
    queues.set(owner, [...(queues.get(owner) ?? []), edit]);
  }
  for (let left = edits.length; left > 0; left--) {
    const fronts = [...queues.values()].flatMap(([front]) => front ?? []);
    const next = fronts.reduce((a, b) => (goesBefore(placeOf(b.session), placeOf(a.session), tx) ? b : a));
    queues.get(next.session.access.owner)?.shift();
    yield next;
  }
}
