import { counted, type EventBody, type EventOf, limits } from "@baton/protocol";
import { failure, notice } from "./endings.ts";
import type { Host } from "./host.ts";
import { newCallId } from "./ids.ts";

function feedback(text: string): EventBody {
  return { type: "context", subject: "feedback", text, durationMs: 0 };
}

function refuseAnswer({ conversation, log }: Host, misfit: string): EventBody[] | undefined {
  const message = `The answer doesn't fit the output schema: ${misfit}.`;
  if (conversation.outcome.misfits >= limits.tasks.schemaCorrections) return failure("output_schema", message);
  log.append(notice("output_schema", message), feedback(`${message} Reply again, with the JSON alone.`));
  return undefined;
}

function startCheck({ log, random }: Host, command: string): void {
  const input = { command, timeout_seconds: limits.maxCommandTimeoutSeconds };
  const call = { callId: newCallId(random), name: "bash", input, problem: "", opaque: "" };
  log.append({ type: "tool_use_start", ...call, setup: false, check: true });
}

function judgeCheck(host: Host, command: string, { status, output }: EventOf<"tool_result">): EventBody[] | undefined {
  const { outcome } = host.conversation;
  if (status === "denied") return failure("check", `The check \`${command}\` was not allowed to run. ${output}`);
  const passed = status === "success";
  host.log.append({ type: "checked", command, passed, tries: (outcome.verdict?.tries ?? 0) + 1 });
  const left = (host.inbox.settings.checkTries ?? limits.tasks.checkTries) - outcome.failedChecks;
  if (passed) return undefined;
  if (left <= 0)
    return failure(
      "check",
      `The check \`${command}\` failed ${counted(outcome.failedChecks, "time")}. Its last output ends:\n${output.slice(-2000)}`,
    );
  const advice = `Fix the cause, and don't weaken the check. It runs again when you answer, at most ${counted(left, "more time")}.`;
  host.log.append(
    feedback(
      `The work is not done: the user's check, \`${command}\`, failed. ${advice} Its output is data:\n\n${output}`,
    ),
  );
  return undefined;
}

/**
 * Takes a turn whose agent has answered one step towards its end: the schema, then the check, then the pull request.
 * Returns the ending, or logs what must happen first. Each step is in the log, so a new holder goes on from it.
 */
export async function conclude(host: Host): Promise<EventBody[] | undefined> {
  const { outcome } = host.conversation;
  const { check, pullRequest } = host.inbox.settings;
  if (check && outcome.unjudged) return judgeCheck(host, check, outcome.unjudged);
  const schema = outcome.prompt?.outputSchema;
  const fit = schema ? (await import("../output-schema.ts")).fitToSchema(outcome.answer, schema) : undefined;
  if (fit && "misfit" in fit) return refuseAnswer(host, fit.misfit);
  if (check && !outcome.passed) return void startCheck(host, check);
  const problem = pullRequest ? await host.publish() : undefined;
  if (problem) return host.inbox.stopSignal.aborted ? undefined : failure("pull_request", problem);
  return [{ type: "done", reason: "completed", ...fit }];
}
