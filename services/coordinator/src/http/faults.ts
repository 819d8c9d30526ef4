import { BatonError } from "@baton/protocol";
import type { Logger } from "pino";
import postgres from "postgres";
import { describeDatabaseError, isTransient } from "../store/store.ts";

/** Postgres's codes for a NUL in text (as a parameter, and in JSON), a number out of range, and a key too long to index. */
const unstorable = ["22021", "22P05", "22003", "54000"];

/** The one place where anything thrown becomes what a caller is told. */
export function toFault(error: unknown, log: Logger): BatonError {
  if (error instanceof BatonError) return error;
  if (isTransient(error)) {
    return new BatonError(
      "unavailable",
      `The database can't take this now (${describeDatabaseError(error)}). Try again.`,
    );
  }
  if (error instanceof postgres.PostgresError && unstorable.includes(error.code)) {
    return new BatonError("invalid", `The request holds a value that can't be stored: ${error.message.slice(0, 200)}.`);
  }
  log.error({ err: error }, "A call failed");
  return new BatonError("internal", "The coordinator failed at this call. Its log has the cause.");
}
