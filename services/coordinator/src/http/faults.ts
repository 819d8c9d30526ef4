import { BatonError } from "@baton/protocol";
import type { Logger } from "pino";
import { describeDatabaseError, isTransient, isUnstorable } from "../store/store.ts";

/** The one place where anything thrown becomes what a caller is told. */
export function toFault(error: unknown, log: Logger): BatonError {
  if (error instanceof BatonError) return error;
  if (isTransient(error)) {
    return new BatonError(
      "unavailable",
      `The database can't take this now (${describeDatabaseError(error)}). Try again.`,
    );
  }
  if (isUnstorable(error)) {
    return new BatonError("invalid", `The request holds a value that can't be stored: ${error.message.slice(0, 200)}.`);
  }
  log.error({ err: error }, "A call failed");
  return new BatonError("internal", "The coordinator failed at this call. Its log has the cause.");
}
