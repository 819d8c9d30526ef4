import { BatonError, messageOf } from "@baton/protocol";
import postgres from "postgres";

/** True if the same statement may succeed later: the connection, the server's resources or a lock was at fault. */
export function isTransient(error: unknown): boolean {
  if (error instanceof postgres.PostgresError) return /^(08|25|40|53|55|57|58)/.test(error.code);
  const code = error instanceof Error && !(error instanceof BatonError) && "code" in error ? String(error.code) : "";
  return /^(E[A-Z_]+|CONNECT.*|QUE(RY|UE)_TIMEOUT|TRANSACTION_.*)$/.test(code) && !code.startsWith("ERR_");
}

/** A NUL in text (as a parameter, and in JSON), a number out of range, and a key too long to index. */
const unstorableCodes = ["22021", "22P05", "22003", "54000"];

export function isUnstorable(error: unknown): error is Error {
  return error instanceof postgres.PostgresError && unstorableCodes.includes(error.code);
}

export function describeDatabaseError(error: unknown): string {
  return messageOf(error) || String((error as { code?: string }).code);
}
