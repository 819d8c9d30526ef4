import { AssistantMessage, counted, type EventBody, limits, type ToolResult, UserMessage } from "@baton/protocol";
import { type CallState, resultOf } from "../log/calls.ts";
import { renderUnits } from "../log/render.ts";
import { done, failure } from "./endings.ts";
import type { Host } from "./host.ts";
import { childIdOf, newCallId } from "./ids.ts";

function reply(text: string): EventBody {
  return { type: "assistant_message", ...AssistantMessage.create({ text, finishReason: "stop" }) };
}

/** Each attempt is a call that starts a subagent, so waiting, approvals, stops and failover work as for any other. */
export function startAttempts({ conversation, log, random, sessionId }: Host): void {
  const {
    text,
    attachments,
    outputSchema,
    attempts: { count = 0, agents = [] } = {},
  } = conversation.outcome.prompt ?? {};
  const earlier = conversation.history.units.filter(
    ({ seq, kind }) => seq < conversation.turnSeq && kind !== "context",
  );
  const background = earlier.length > 0 ? renderUnits(earlier, limits.tasks.backgroundTokens) : undefined;
  const attempt = UserMessage.create({ text, attachments, outputSchema, background, attempts: { count } });
  const records = Array.from({ length: count }, (_, index): EventBody[] => {
    const callId = newCallId(random);
    const agent = agents[index % agents.length];
    const input = { name: `${index + 1} of ${count}${agent ? `, ${agent}` : ""}` };
    return [
      { type: "tool_use_start", callId, name: "attempt", input, problem: "", opaque: "", setup: false, attempt: true },
      {
        type: "subagent_started",
        callId,
        childId: childIdOf(sessionId, callId),
        prompt: "",
        placement: undefined,
        attempt,
        agent,
      },
    ];
  });
  log.append(...records.flat());
}

/** If one of these results has won, ends the other attempts, and makes its answer and verdict the turn's. */
export function adoptWinner({ conversation, log }: Host, results: readonly ToolResult[]): void {
  const winner = results.find(({ winningVerdict }) => winningVerdict);
  if (!winner?.winningVerdict) return;
  const others = conversation.open.all.filter(({ use }) => use.attempt);
  const text =
    "This request was tried several times at once. The workspace now has the files of the attempt that passed the check, and the next reply is its answer.";
  log.append(
    ...others.map((call) => resultOf(call, "cancelled", "Another attempt passed the check first.")),
    { type: "context", subject: "feedback", text, durationMs: 0 },
    reply(winner.output),
    { type: "checked", ...winner.winningVerdict },
  );
}

/** The ending of a turn whose attempts are over, with no winner. */
export function endWithoutWinner({ inbox, sessionId }: Host, attempts: readonly CallState[]): EventBody[] {
  const { check } = inbox.settings;
  const advice = `\`baton session show ${sessionId}\` compares them.`;
  const count = counted(attempts.length, "attempt");
  if (check) {
    const verdict = { type: "checked", command: check, passed: false, tries: 1 } as const;
    return [verdict, ...failure("check", `Of ${count}, none passed the check \`${check}\`. ${advice}`)];
  }
  if (!attempts.some(({ result }) => result?.status === "success"))
    return failure("attempts", `Of ${count}, none completed. ${advice}`);
  const answers = attempts.map(
    ({ use, result }, index) =>
      `## Attempt ${index + 1}: session ${childIdOf(sessionId, use.callId)}\n\n${result?.output}`,
  );
  return [reply([...answers, `Each attempt keeps its own files. ${advice}`].join("\n\n")), ...done("completed")];
}
