import { BatonError } from "../errors.ts";
import type { Session } from "../gen/baton/v1/session.ts";

/** A point in a session's history. Between two turns, `turn` is halfway from one to the next. */
export interface Moment {
  turn: number;
  seq: number;
}

/** A tree as it is, or as it last was at or before a moment. */
export interface TreeName extends Partial<Moment> {
  tree: string;
}

/** `turn:N` is the workspace at the end of turn N, `before:N` as that turn began, and `seq:N` at that record. */
export function parseTreeName(name: string): TreeName {
  const [, kind, digits] = /^(turn|before|seq):(.*)$/s.exec(name) ?? [];
  if (digits === undefined) return { tree: name };
  if (!/^\d{1,9}$/.test(digits)) throw new BatonError("invalid", `In a tree's name, ${kind}: takes a whole number.`);
  const number = Number(digits);
  if (kind === "seq") return { tree: "current", seq: number };
  // Turn 0 ends when turn 1 begins.
  return { tree: "current", turn: Math.max(0.5, kind === "turn" ? number : number - 0.5) };
}

/**
 * The name of the workspace's tree at the end of a turn, or with none as it last was. A fixed directory has no
 * `current`, only the trees that its node took between turns.
 */
export function treeOfTurn(session: Pick<Session, "workspace" | "turn">, turn?: number): string {
  if (turn !== undefined) return `turn:${turn}`;
  return session.workspace?.kind === "fixed" ? `before:${session.turn + 1}` : "current";
}

export function notKept(name: string): BatonError {
  return new BatonError("not_found", `The session's files as of ${name} were not kept.`);
}
