import { hasCode, messageOf, safeText } from "@baton/protocol";
import { CommanderError } from "commander";

const failed = 1;
const badUsage = 2;

/** Tells the user why the command ends, and returns its exit status. */
export function reportFailure(error: unknown): number {
  // Commander has printed its own message, or the help.
  if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : badUsage;
  process.stderr.write(`baton: ${safeText(messageOf(error))}\n`);
  if (process.env.BATON_DEBUG) console.error(error);
  return hasCode(error, "invalid") ? badUsage : failed;
}

/** Ends the process with `process.exitCode`, once pending writes to a pipe are through. */
export function exitAfterOutput(): void {
  process.stdout.write("", () => process.stderr.write("", () => process.exit()));
}
