import type { SeqRange } from "../gen/baton/v1/session.ts";

/** Whether a rewind has taken the record out of the conversation. */
export function isHidden(hidden: readonly SeqRange[], seq: number): boolean {
  return hidden.some(({ after, through }) => seq > after && seq <= through);
}
