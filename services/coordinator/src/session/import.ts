import {
  AssistantMessage,
  BatonError,
  type Event,
  type EventBody,
  type ImportRequest,
  type PastCall,
  type PastReply,
  ToolResult,
  ToolUseStart,
  UserMessage,
} from "@baton/protocol";
import { checkMessage, checkName, checkWhole, invalid } from "./checks.ts";
import { chunkOf, type SessionEdit } from "./edit.ts";

const recordsPerChunk = 50;
/** What protobuf's decoders take without running out of stack. */
const deepestInput = 30;

function isShallow(value: unknown, depth = 0): boolean {
  if (typeof value !== "object" || value === null) return true;
  return depth < deepestInput && Object.values(value).every((inner) => isShallow(inner, depth + 1));
}

function inputOf({ input }: PastCall): Record<string, unknown> {
  try {
    const value = JSON.parse(input);
    if (value?.constructor === Object && isShallow(value)) return value;
  } catch {}
  throw invalid(`A call's input must be a JSON object, at most ${deepestInput} levels deep.`);
}

function resultOf({ output, failed }: PastCall): Pick<ToolResult, "status" | "output"> {
  if (output === undefined)
    return { status: "unknown", output: "The conversation was adopted before this call ended." };
  return { status: failed ? "error" : "success", output };
}

function recordsOf({ text, thinking, calls }: PastReply, idPrefix: string, agent: string): EventBody[] {
  const starts: EventBody[] = [];
  const results: EventBody[] = [];
  for (const [index, call] of calls.entries()) {
    const callId = `${idPrefix}_${index}`;
    const name = checkName("A tool's name", call.name);
    starts.push({ type: "tool_use_start", ...ToolUseStart.create({ callId, name, input: inputOf(call), agent }) });
    results.push({ type: "tool_result", ...ToolResult.create({ callId, ...resultOf(call) }) });
  }
  return [{ type: "assistant_message", ...AssistantMessage.create({ text, thinking, agent }) }, ...starts, ...results];
}

/** Logs turns that took place elsewhere. Baton writes the records itself, so each turn is whole and costs nothing. */
export function importTurns(edit: SessionEdit, { afterTurn, turns }: ImportRequest): void {
  const { id: sessionId, turn, log, assignment, inbox, options } = edit.session;
  if (assignment.epoch > 0 || inbox.length > 0) {
    throw new BatonError("conflict", "Turns can be imported only before a session's first prompt.");
  }
  if (turn.number === afterTurn + turns.length) return;
  if (turn.number !== afterTurn)
    throw new BatonError("conflict", `The session has ${turn.number} turns, not ${afterTurn}.`);

  const records: Event[] = [];
  for (const { prompt, atMs, replies } of turns) {
    checkMessage(prompt, []);
    checkWhole("A turn's time", atMs, 8.64e15);
    const envelope = { sessionId, turn: ++turn.number, epoch: 0, node: "", atMs };
    const bodies: EventBody[] = [
      { type: "user_message", ...UserMessage.create({ text: prompt, kind: "prompt", acceptedAtMs: atMs }) },
      ...replies.flatMap((reply, index) => recordsOf(reply, `past_${turn.number}_${index}`, options.settings.agent)),
      { type: "done", reason: "completed" },
    ];
    for (const body of bodies) records.push({ ...body, ...envelope, seq: log.head + records.length + 1 });
  }
  for (let start = 0; start < records.length; start += recordsPerChunk) {
    edit.addChunk(chunkOf(sessionId, records.slice(start, start + recordsPerChunk)));
  }
  turn.lastDone = "completed";
  edit.session.files.knownFromTurn = turn.number;
  edit.effects.updated = true;
}
