// What each thread runs. It is bundled as dist/file-thread.cjs.
import { BatonError, messageOf } from "@baton/protocol";
import { move, transferableSymbol, valueSymbol } from "piscina";
import { collectGarbage } from "./garbage.ts";
import { type Jobs, jobs, type Outcome } from "./jobs.ts";
import { movable, release } from "./release.ts";

export default function run({ name, input }: { name: keyof Jobs; input: { bytes?: Uint8Array } }): unknown {
  try {
    const output: object = jobs[name](input as never);
    if (name !== "verify") release(input.bytes);
    collectGarbage("packs");
    return move({ [transferableSymbol]: movable(output), [valueSymbol]: { output } satisfies Outcome });
  } catch (error) {
    const { code } = error as { code?: string };
    return { message: messageOf(error), code, isBaton: error instanceof BatonError } satisfies Outcome;
  }
}
