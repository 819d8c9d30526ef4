// What each thread runs. It is bundled as dist/file-thread.js.
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { BatonError, messageOf } from "@baton/protocol";
import { move, transferableSymbol, valueSymbol } from "piscina";
import { type Jobs, jobs, type Outcome } from "./jobs.ts";
import { movable, release } from "./release.ts";

// A job leaves many megabytes in small buffers and little on the heap, so V8 would see no reason to collect for long.
setFlagsFromString("--expose-gc");
const collect: (options: { type: "minor" }) => void = runInNewContext("gc");

export default function run({ name, input }: { name: keyof Jobs; input: { bytes?: Uint8Array } }): unknown {
  try {
    const output: object = jobs[name](input as never);
    if (name !== "verify") release(input.bytes);
    collect({ type: "minor" });
    return move({ [transferableSymbol]: movable(output), [valueSymbol]: { output } satisfies Outcome });
  } catch (error) {
    const { code } = error as { code?: string };
    return { message: messageOf(error), code, isBaton: error instanceof BatonError } satisfies Outcome;
  }
}
