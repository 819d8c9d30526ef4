import type { DoneReason_Value, EventBody } from "@baton/protocol";

export const timedOut = { code: "timeout", message: "The turn was stopped, because its timeout had passed." };

export function done(reason: DoneReason_Value): EventBody[] {
  return [{ type: "done", reason }];
}

export function notice(code: string, message: string): EventBody {
  return { type: "notice", code, message };
}

export function failure(code: string, message: string): EventBody[] {
  return [{ type: "error", code, message }, ...done("failed")];
}
