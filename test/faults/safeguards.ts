import { readFileSync } from "node:fs";
import { join } from "node:path";

type Edit = [file: string, text: string, replacement: string];

const coordinator = "services/coordinator/src";
const executor = "services/executor/src";
const runCalls = "packages/agent/src/turn/run-calls.ts";
const packWrite = "places.current.write(pack.file, sealed)";

/** What keeps the guarantees, and the edits that take each away. A run without one must fail. */
export const safeguards: Record<string, Edit[]> = {
  // The comparisons of the holder and the head stay.
  epoch: [
    [`${coordinator}/store/appends.ts`, "eq(sessions.epoch, given.epoch),", ""],
    [`${coordinator}/session/accept.ts`, "append.epoch !== session.assignment.epoch || ", ""],
  ],
  "stored-start": [[runCalls, "await log.commit();\n  await confirmLease();", "await confirmLease();"]],
  lease: [[runCalls, "  await confirmLease();", ""]],
  "no-rerun": [[runCalls, "made.some(({ startedOn }) => startedOn !== undefined)", "false"]],
  checkpoint: [[runCalls, "log.appendWithFiles([finished.result], finished.changed)", "log.append(finished.result)"]],
  key: [[`${coordinator}/registry/registry.ts`, "derivedId(target.id, given, ...keyScopeOf(arrival.actor));", '"";']],
  "durable-pack": [
    [
      `${coordinator}/storage/packs.ts`,
      `await ${packWrite}`,
      `${packWrite.replace("sealed", "Buffer.from(sealed)")}.catch(() => {})`,
    ],
  ],
  marking: [[`${coordinator}/storage/collect.ts`, "if (root) await reader.mark(root, named, seen);", ";"]],
  arrival: [[`${executor}/workspace/workspace.ts`, "!== this.arrivalEpoch) return false;", "=== 0) return false;"]],
  claim: [[`${executor}/runner/runners.ts`, "if (behind) void this.#claim(holding);", ""]],
  cursor: [["packages/client/src/follow.ts", "cursor = event.seq;", ""]],
};

/** By path, the source files that differ without a safeguard. */
export function sourceWithout(safeguard: string, root: string) {
  const changed = new Map<string, string>();
  for (const [file, text, replacement] of safeguards[safeguard] ?? []) {
    const path = join(root, file);
    const parts = (changed.get(path) ?? readFileSync(path, "utf8")).split(text);
    if (parts.length !== 2) throw new Error(`${file} should hold "${text}" exactly once.`);
    changed.set(path, parts.join(replacement));
  }
  return changed;
}
