import type { Moment } from "@baton/protocol";
import type { SessionState } from "./state.ts";

/** The trees that a holder checkpoints, and whose history is kept: the workspace, and an outside agent's state. */
export const checkpointTrees = ["current", "agent"];

export interface InlinePack {
  id: string;
  keyId: string | null;
  index: Uint8Array;
  count: number;
  bytes: Uint8Array;
}

/** A change to a session's stored files. None copies content. */
export type FileEffect =
  /** Stores the small pack that came in an append. */
  | ({ kind: "pack" } & InlinePack)
  /** A null root marks the start of a stretch of history that was not kept. */
  | { kind: "set"; tree: string; root: string | null }
  /** Sets `tree` to the tree `source`, by default `current`, of this session or of the session `from`. */
  | { kind: "copy"; tree: string; from?: string; source?: string; withAttachments?: boolean }
  /** Sets the checkpoint trees to what they were. Get `to` from `parseTreeName`. */
  | { kind: "rewind"; to: Partial<Moment> }
  /** Gives a new session the history and the attachments of another, which the transaction must hold. */
  | { kind: "fork"; from: string; throughTurn: number }
  /** Deletes every tree. Attachments stay. */
  | { kind: "drop" };

export function momentOf({ turn, log }: SessionState): Moment {
  return { turn: turn.open ? turn.number : turn.number + 0.5, seq: log.head };
}

interface Edit {
  session: SessionState;
  effects: { files: (FileEffect & Moment)[] };
}

/** Adds an effect, at the session's present moment unless another is given. */
export function changeFiles({ session, effects }: Edit, effect: FileEffect, at: Partial<Moment> = {}): void {
  effects.files.push({ ...effect, ...momentOf(session), ...at });
}
