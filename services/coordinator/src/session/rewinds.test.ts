import { isHidden } from "@baton/protocol";
import fc from "fast-check";
import { expect, test } from "vitest";
import { hiddenAt, type PastRewind, type Point, turnsAt } from "./rewinds.ts";

const rewind = fc.record({ back: fc.nat(), conversation: fc.boolean(), files: fc.boolean() });

// The oracle keeps a whole copy of the state at each record.
test("any mix of turns and rewinds, to any earlier record, gives what copying the state would", () => {
  fc.assert(
    fc.property(fc.array(fc.option(rewind, { freq: 2 }), { maxLength: 30 }), (steps) => {
      const rewinds: PastRewind[] = [];
      const states = [{ turn: 0, seqs: [] as number[], conversation: [] as number[], files: [] as number[] }];
      const pointAt = (seq: number): Point => ({ seq, turn: states[seq]?.turn ?? 0 });
      for (const step of steps) {
        const [now, seq] = [states.at(-1) as (typeof states)[0], states.length];
        if (!step) {
          const turn = now.turn + 1;
          states.push({
            turn,
            seqs: [...now.seqs, seq],
            conversation: [...now.conversation, turn],
            files: [...now.files, turn],
          });
          continue;
        }
        const then = states[step.back % seq] as typeof now;
        const { seqs, conversation } = step.conversation ? then : now;
        rewinds.push({ ...step, from: pointAt(seq - 1), to: pointAt(step.back % seq) });
        states.push({ turn: now.turn, seqs: [...seqs, seq], conversation, files: (step.files ? then : now).files });
      }
      for (const [seq, state] of states.entries()) {
        const hidden = hiddenAt(rewinds, pointAt(seq));
        const all = Array.from({ length: seq }, (_, index) => index + 1);
        expect(all.filter((each) => !isHidden(hidden, each))).toEqual(state.seqs);
        expect(turnsAt(rewinds, pointAt(seq), "conversation")).toEqual(state.conversation);
        expect(turnsAt(rewinds, pointAt(seq), "files")).toEqual(state.files);
      }
    }),
  );
});
