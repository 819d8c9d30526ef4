// What each thread runs. It is bundled as dist/file-thread.js.
import { BatonError, messageOf } from "@baton/protocol";
import { move, transferableSymbol, valueSymbol } from "piscina";
import { type Jobs, jobs, movable, type Outcome } from "./jobs.ts";

export default function run({ name, input }: { name: keyof Jobs; input: never }): unknown {
  try {
    const output: object = jobs[name](input);
    return move({ [transferableSymbol]: movable(output), [valueSymbol]: { output } satisfies Outcome });
  } catch (error) {
    const { code } = error as { code?: string };
    return { message: messageOf(error), code, isBaton: error instanceof BatonError } satisfies Outcome;
  }
}
