import { type Answer, type BodyOf, callIdOf, type Event, type EventOf, type ToolResult_Status } from "@baton/protocol";

/** A call, and all that the log says of it. */
export interface CallState {
  use: EventOf<"tool_use_start">;
  /** The node on which it was started, if it was. */
  startedOn?: string;
  approval?: EventOf<"approval_requested">;
  asked: boolean;
  answer?: Answer;
  spawned: boolean;
  result?: EventOf<"tool_result">;
}

/** The calls that have no result yet, in the order they were made. */
export class OpenCalls {
  readonly #calls = new Map<string, CallState>();

  get all(): CallState[] {
    return [...this.#calls.values()];
  }

  get(callId: string): CallState | undefined {
    return this.#calls.get(callId);
  }

  /** Returns the call that the record is about, if any. */
  apply(record: Event): CallState | undefined {
    if (record.type === "tool_use_start") {
      this.#calls.set(record.callId, { use: record, asked: false, spawned: false });
    }
    const callId = record.type === "answered" ? record.answer?.callId : "callId" in record ? record.callId : undefined;
    const call = this.#calls.get(callIdOf(callId ?? ""));
    if (!call) return undefined;
    if (record.type === "call_started") call.startedOn = record.node;
    else if (record.type === "approval_requested") Object.assign(call, { approval: record, answer: undefined });
    else if (record.type === "question_asked") call.asked = true;
    else if (record.type === "answered") call.answer = record.answer;
    else if (record.type === "subagent_started") call.spawned = true;
    else if (record.type === "tool_result") {
      call.result = record;
      this.#calls.delete(record.callId);
    }
    return call;
  }
}

export function resultOf({ use }: CallState, status: ToolResult_Status, output: string): BodyOf<"tool_result"> {
  return {
    type: "tool_result",
    callId: use.callId,
    status,
    output,
    diff: "",
    images: [],
    durationMs: 0,
    usage: undefined,
  };
}

/** Results for calls that will not be run: `unknown` where one may have begun, `cancelled` for the others. */
export function cancel(calls: readonly CallState[], why: string): BodyOf<"tool_result">[] {
  return calls.map((call) => {
    if (call.spawned) return resultOf(call, "cancelled", `The subagent was stopped, perhaps half way: ${why}.`);
    // An outside agent runs some calls without asking. Only one that waited for a person is known not to have begun.
    const unasked = call.use.agent && !call.approval && !call.asked ? call.use.node : undefined;
    const node = call.startedOn ?? unasked;
    if (node === undefined) return resultOf(call, "cancelled", `Not run: ${why}.`);
    const output =
      `The node ${node} was lost after this call was started. It may have run fully or in part, and may ` +
      "still be running there. It was not run again. Check what it did before you repeat it.";
    return resultOf(call, "unknown", output);
  });
}

/** Results for the calls that these records leave open, for a turn that the coordinator ends with no holder. */
export function cancelOpenCalls(records: readonly Event[]): BodyOf<"tool_result">[] {
  const calls = new OpenCalls();
  for (const record of records) calls.apply(record);
  return cancel(calls.all, "the turn ended first");
}
