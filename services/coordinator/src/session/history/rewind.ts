import {
  BatonError,
  counted,
  type EventOf,
  limits,
  parseTreeName,
  type Rewind,
  Rewound,
  type TreeStep,
} from "@baton/protocol";
import { describeTarget } from "@baton/transcript";
import { invalid } from "../checks.ts";
import type { SessionEdit } from "../edit.ts";
import { changeFiles } from "../files.ts";
import { hiddenAt, type PastRewind, type Point, pastRewindOf, startOfLog, turnsAt } from "../rewinds.ts";
import { headOf, rewindsOf, type SessionState } from "../state.ts";
import type { Transaction } from "../transaction.ts";

/** A point by its turn. The log knows its `seq`. */
export interface TurnEdge {
  turn: number;
  edge: "before" | "end";
}

export function requireOwnHistory({ parentId }: SessionState): void {
  if (parentId !== null) throw new BatonError("conflict", `This is a subagent. Its parent is ${parentId}.`);
}

export function checkTurn(turn: number, last: number): void {
  if (turn > last)
    throw invalid(`There is no turn ${turn} that has ended: the session has had ${counted(last, "turn")}.`);
}

/** Files that are older than the conversation would mislead the agent, and a pull. */
export function requireStored({ files }: SessionState, turn: number, advice: string): void {
  if (!files.unstoredTurns?.includes(turn)) return;
  const cause = `The checkpoint at the end of turn ${turn} failed, so its files are not stored.`;
  throw new BatonError("no_history", [cause, files.checkpointProblem, advice].filter(Boolean).join(" "));
}

/** Changes with each turn and each rewind, and so tells whether a plan still holds. */
export function basisOf(session: SessionState): number {
  return 1 + session.turn.number + rewindsOf(session).length;
}

export function changedMeanwhile(): BatonError {
  return new BatonError("conflict", "The session has changed meanwhile, so nothing was rewound. Try again.");
}

export function requireRewindable(session: SessionState, { scope, basis }: Pick<Rewind, "scope" | "basis">): void {
  requireOwnHistory(session);
  if (basis !== 0 && basis !== basisOf(session)) throw changedMeanwhile();
  if (session.status.state !== "idle") {
    throw new BatonError("conflict", "The session is busy. Wait for its turn to end, or /stop it, and then rewind.");
  }
  if (rewindsOf(session).length >= limits.maxRewinds) {
    throw new BatonError("too_large", `A session may be rewound ${limits.maxRewinds} times. Fork it instead.`);
  }
  if (scope !== "conversation" && session.files.checkpointProblem) {
    const cause = `The last checkpoint failed, so a rewind of the files could not be undone. ${session.files.checkpointProblem}`;
    throw new BatonError("no_history", `${cause} --conversation leaves the files as they are.`);
  }
}

/** Where a request leads: to a turn's edge, or back over the last rewind. */
export function destinationOf(session: SessionState, request: Rewind): TurnEdge | PastRewind {
  const rewinds = rewindsOf(session);
  if (request.undo) {
    const last = rewinds.at(-1);
    if (request.turn !== undefined || request.scope !== "both") throw invalid("An undo takes no turn and no scope.");
    if (!last) throw new BatonError("conflict", "The session has not been rewound.");
    return last;
  }
  const scope = request.scope === "files" ? "files" : "conversation";
  const turn = request.turn ?? turnsAt(rewinds, headOf(session), scope).at(-1);
  if (turn === undefined) throw new BatonError("conflict", "There is no turn to take back.");
  checkTurn(turn, session.turn.number);
  const isBefore = turn > 0 && (request.before || request.turn === undefined);
  if (request.scope !== "conversation")
    requireStored(session, isBefore ? turn - 1 : turn, "--conversation leaves the files as they are.");
  return { turn, edge: isBefore ? "before" : "end" };
}

export interface Course {
  rewound: Rewound;
  droppedTurns: number[];
  restoredTurns: number[];
  /** The changes that take the files there. */
  steps: TreeStep[];
}

const without = (turns: number[], others: number[]): number[] => {
  const excluded = new Set(others);
  return turns.filter((turn) => !excluded.has(turn));
};

/**
 * Baton's own directory becomes `tree`. In the user's, each turn's changes are taken back or made again by themselves,
 * which leaves alone what the user did between turns.
 */
function stepsTo(session: SessionState, to: Point, tree: string): TreeStep[] {
  if (session.files.site !== "home") return [{ from: "current", to: tree }];
  const [now = [], then = []] = [headOf(session), to].map((point) => turnsAt(rewindsOf(session), point, "files"));
  return [
    ...without(now, then)
      .reverse()
      .map((turn) => ({ from: `turn:${turn}`, to: `before:${turn}` })),
    ...without(then, now).map((turn) => ({ from: `before:${turn}`, to: `turn:${turn}` })),
  ];
}

export function treeAt({ turn, edge }: TurnEdge): string {
  return `${edge === "end" ? "turn" : "before"}:${turn}`;
}

/** `tree` names the files at the point `to`. */
export function courseTo(
  session: SessionState,
  to: Point,
  tree: string,
  { conversation, files, undo }: Pick<Rewound, "conversation" | "files" | "undo">,
): Course {
  const rewinds = rewindsOf(session);
  const from = headOf(session);
  const after = [...rewinds, { from, to, conversation, files }];
  const next = { ...from, seq: from.seq + 1 };
  const [now, then] = [turnsAt(rewinds, from, "conversation"), turnsAt(after, next, "conversation")];
  const toTurn = turnsAt(after, next, conversation ? "conversation" : "files").at(-1) ?? startOfLog.turn;
  const hidden = hiddenAt(after, next);
  return {
    rewound: { throughSeq: to.seq, throughTurn: to.turn, toTurn, conversation, files, undo, hidden },
    droppedTurns: without(now, then),
    restoredTurns: without(then, now),
    steps: files ? stepsTo(session, to, tree) : [],
  };
}

/** What follows from a `rewound` record, whoever wrote it. */
export function noteRewound({ session, effects }: SessionEdit, record: EventOf<"rewound">, nowMs: number): void {
  session.log.rewinds = [...rewindsOf(session), pastRewindOf(record)];
  if (record.files) session.turn.verdict = undefined;
  session.meta.updatedAtMs = nowMs;
  effects.updated = true;
}

/** A holder may write only the rewind that waits in the inbox. */
export function wasAsked({ items }: SessionEdit, record: Rewound): boolean {
  const text = (rewound?: Rewound): string => JSON.stringify(rewound && Rewound.toJSON(rewound));
  return [...items.values()].some(({ kind }) => kind?.$case === "rewind" && text(kind.value.rewound) === text(record));
}

/** Rewinds at once, except that a node must first change the user's own directory, and then writes the record. */
export function rewind(
  edit: SessionEdit,
  { rewound, steps }: Course,
  tx: Transaction,
): { message: string; itemId: string } {
  const { session } = edit;
  const { files, location } = session;
  const [step] = steps;
  if (step && files.site === "home") {
    const itemId = tx.newId();
    edit.put({ id: itemId, kind: { $case: "rewind", value: { rewound, steps } } });
    return { itemId, message: `Rewinding ${describeTarget(rewound)}, on ${location.node}.` };
  }
  const { records } = edit.raiseEpoch([{ type: "rewound", ...rewound }], tx.nowMs);
  noteRewound(edit, records[0] as EventOf<"rewound">, tx.nowMs);
  if (step) {
    changeFiles(edit, { kind: "rewind", to: parseTreeName(step.to) });
    files.treeVersion++;
    // A node resets a directory that it made ready for an earlier arrival.
    location.movedEpoch ??= location.arrivalEpoch;
    location.arrivalEpoch = session.assignment.epoch;
  }
  return { itemId: "", message: "Done. /rewind --undo takes that back." };
}
