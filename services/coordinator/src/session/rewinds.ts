// A log only grows, so rewinds make its turns a tree. These functions follow that tree back from a point.
import type { EventOf, SeqRange } from "@baton/protocol";

/** The log up to and including record `seq`, which belongs to turn `turn`. */
export interface Point {
  seq: number;
  turn: number;
}

export type Scope = "conversation" | "files";

export interface PastRewind extends Record<Scope, boolean> {
  /** The point just before its record. */
  from: Point;
  to: Point;
}

export const startOfLog: Point = { seq: 0, turn: 0 };

export function pastRewindOf(record: EventOf<"rewound">): PastRewind {
  const { seq, turn, throughSeq, throughTurn, conversation, files } = record;
  return { from: { seq: seq - 1, turn }, to: { seq: throughSeq, turn: throughTurn }, conversation, files };
}

/** The stretches of the log that count at a point, oldest first. */
function stretchesAt(rewinds: readonly PastRewind[], point: Point, scope: Scope): { after: Point; through: Point }[] {
  const stretches = [];
  let through = point;
  for (const rewind of rewinds.toReversed()) {
    if (!rewind[scope] || rewind.from.seq >= through.seq) continue;
    stretches.push({ after: rewind.from, through });
    through = rewind.to;
  }
  return [...stretches, { after: startOfLog, through }].reverse();
}

/** The turns that are in the conversation at a point, or whose changes are in the files. */
export function turnsAt(rewinds: readonly PastRewind[], point: Point, scope: Scope): number[] {
  return stretchesAt(rewinds, point, scope).flatMap(({ after, through }) =>
    Array.from({ length: through.turn - after.turn }, (_, index) => after.turn + index + 1),
  );
}

/** The records that are not in the conversation at a point. */
export function hiddenAt(rewinds: readonly PastRewind[], point: Point): SeqRange[] {
  const stretches = stretchesAt(rewinds, point, "conversation");
  return stretches
    .slice(1)
    .map(({ after }, index) => ({ after: stretches[index]?.through.seq ?? 0, through: after.seq }))
    .filter(({ after, through }) => after < through);
}
