import {
  type Answer,
  type BodyOf,
  laterApprovalId,
  policyOf,
  type Question,
  type RunnableCall,
  type Supervisor,
} from "@baton/protocol";
import { type CallState, resultOf } from "../log/calls.ts";
import type { Host } from "./host.ts";
import { describeReplies } from "./session-tools.ts";

/** False if no answer has come. */
function logAnswer({ inbox, log }: Host, callId: string): boolean {
  const item = inbox.takeAnswer(callId);
  if (item) log.append({ type: "answered", answer: item.value, itemId: item.id });
  return item !== undefined;
}

/** Logs the call's answer if it has come. Otherwise waits for any change, after which the caller looks again. */
async function awaitAnswer(host: Host, call: CallState): Promise<void> {
  const { inbox, log } = host;
  const changed = inbox.changed();
  const isAnswered = logAnswer(host, call.use.callId);
  log.checkpointIfWanted();
  await log.commit();
  if (!isAnswered) await changed;
}

function declineUnattended({ log }: Host, callId: string): void {
  const answer: Answer = { callId, decision: "deny", why: "Nobody is there to ask.", replies: [] };
  log.append({ type: "answered", answer, itemId: "" });
}

function denial(call: CallState, lead: string): BodyOf<"tool_result"> {
  return resultOf(call, "denied", `${lead} ${call.answer?.why ?? ""}`.trim());
}

/** Asks for approval, or logs the answer. True once the call is approved under this summary. */
async function seekApproval(host: Host, call: CallState, summary: string, rules: string[]): Promise<boolean> {
  const { log, conversation } = host;
  if (call.answer?.decision === "deny") {
    log.append(denial(call, "The call was not approved, and did not run."));
    return false;
  }
  // A path may mean something else by now, after a move or because a link has changed.
  const sameCall = call.approval?.summary === summary;
  if (call.answer && sameCall) return true;
  if (!call.approval || call.answer)
    log.append({ type: "approval_requested", callId: call.use.callId, summary, rules });
  if (conversation.unattended) declineUnattended(host, call.use.callId);
  else await awaitAnswer(host, call);
  return false;
}

/**
 * Gets a judged call its approval, if it needs one. After "again" the caller judges the call anew, unless it now has a
 * result. "hand_off" means that the call would wait for a person while the session is leaving this node.
 */
export async function approve(
  host: Host,
  call: CallState,
  { verdict, summary, rules }: Pick<RunnableCall, "verdict" | "summary" | "rules">,
): Promise<"approved" | "again" | "hand_off"> {
  const { inbox } = host;
  // An answer counts, and is logged, even if a new rule or level has made the question needless.
  const hasAnswer = inbox.hasAnswer(call.use.callId);
  const asks = verdict === "ask" || call.answer?.decision === "deny" || hasAnswer;
  if (!asks) return "approved";
  if (!call.answer && !hasAnswer && inbox.handOff) return "hand_off";
  return (await seekApproval(host, call, summary, rules)) ? "approved" : "again";
}

/** Asks about something more that a running call needs. It takes no checkpoint, which would hold half of the call's work. */
export function supervisorOf(host: Host, call: CallState): Supervisor {
  const { inbox, log, conversation } = host;
  return {
    policy: () => policyOf(inbox.settings),
    async ask({ summary, rules }, ended): Promise<boolean> {
      if (ended.aborted || call.result) return false;
      const callId = call.approval ? laterApprovalId(call.use.callId, call.approval.seq) : call.use.callId;
      log.append({ type: "approval_requested", callId, summary, rules });
      if (conversation.unattended) declineUnattended(host, callId);
      const over = new Promise((resolve) => ended.addEventListener("abort", resolve));
      while (!call.answer && !call.result && !ended.aborted) {
        const changed = inbox.changed();
        const isAnswered = logAnswer(host, callId);
        await log.commit();
        if (!isAnswered) await Promise.race([changed, over]);
      }
      return call.answer !== undefined && call.answer.decision !== "deny";
    },
  };
}

/** Asks the questions, or logs their answer. Call it until the call has a result. */
export async function askUser(host: Host, call: CallState, questions: Question[]): Promise<void> {
  const { log, conversation } = host;
  if (call.answer?.decision === "reply") log.append(resultOf(call, "success", describeReplies(questions, call.answer)));
  else if (call.answer) log.append(denial(call, "The user did not answer."));
  else if (conversation.unattended) {
    log.append(resultOf(call, "error", "Nobody is there to answer. Decide for yourself, and say what you assumed."));
  } else {
    if (!call.asked) log.append({ type: "question_asked", callId: call.use.callId, questions });
    await awaitAnswer(host, call);
  }
}
