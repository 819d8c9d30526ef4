import { type Answer, BatonError, type Pending, type Question, type Reply, workspaceRule } from "@baton/protocol";
import { audit } from "../audit.ts";
import { checkMessage, checkRules, invalid } from "../checks.ts";
import type { SessionEdit } from "../edit.ts";
import { allowAlways } from "../rules.ts";
import { parentOf, type Transaction } from "../transaction.ts";

/** Typed answers may give options by number, such as "2" or "1, 3". */
function resolveReply({ options, multiple }: Question, { values }: Reply): Reply {
  const [only = ""] = values;
  if (values.length !== 1 || options.length === 0 || options.includes(only) || !/^\d+([\s,]+\d+)*$/.test(only))
    return { values };
  const chosen = only.split(/[\s,]+/).map((number) => options[Number(number) - 1] ?? "");
  if (chosen.includes("")) throw invalid(`The options are numbered from 1 to ${options.length}.`);
  if (chosen.length > 1 && !multiple) throw invalid("That question takes one option.");
  return { values: chosen };
}

function checkReplies({ questions }: Pending, answer: Answer): Answer {
  // Typed text is cut at each separator, which a single answer may well contain.
  const replies = questions.length === 1 && answer.why ? [{ values: [answer.why] }] : answer.replies;
  if (replies.length !== questions.length) {
    throw invalid(`There are ${questions.length} questions. Give one answer to each, with | between them.`);
  }
  checkMessage(replies.flatMap(({ values }) => values).join(""), []);
  const resolved = questions.map((question, index) => resolveReply(question, replies[index] as Reply));
  return { ...answer, why: "", replies: resolved };
}

/** The call that an answer is for, and the session that made it. */
function findPending(edit: SessionEdit, answer: Answer, tx: Transaction): { call: Pending; caller: SessionEdit } {
  const kind = answer.decision === "reply" ? "question" : "approval";
  for (const call of edit.session.turn.pending) {
    const caller = tx.sessions.get(call.sessionId);
    if (!caller || (answer.callId && answer.callId !== call.callId)) continue;
    if (call.kind === kind || answer.decision === "deny") return { call, caller };
  }
  if (answer.callId) throw new BatonError("conflict", "That call no longer waits: it was answered or cancelled.");
  throw new BatonError(
    "conflict",
    kind === "question" ? "No question is waiting." : "No call is waiting for approval.",
  );
}

export function answer(edit: SessionEdit, given: Answer, tx: Transaction, sender: string): string {
  const { call, caller } = findPending(edit, given, tx);
  const { decision } = given;
  if (given.why) checkMessage(given.why, []);
  const value = { ...(decision === "reply" ? checkReplies(call, given) : given), callId: call.callId, sender };
  const lasting = (decision === "session" || decision === "always") && call.rules.length > 0;
  // A node of 0.1.0 still suggests rules that reach outside the workspace.
  const rules = call.rules.map((rule) => rule.replace(/^bash\(/, `${workspaceRule}(`));
  if (lasting && decision === "always") allowAlways(tx, caller.session, rules);
  const owner = parentOf(caller, tx) ?? caller;
  if (lasting && decision === "session") {
    const { settings } = owner.session.options;
    owner.session.options.settings = { ...settings, allow: checkRules([...settings.allow, ...rules]) };
  }
  if (lasting) owner.effects.updated = owner.effects.controlChanged = true;
  caller.put({ id: tx.newId(), kind: { $case: "answer", value } });
  // Every window sees at once that the call is settled, even while its node is away.
  caller.session.turn.pending = caller.session.turn.pending.filter(({ callId }) => callId !== call.callId);

  if (decision === "reply") return "Answered.";
  if (decision === "deny") audit(owner, sender, "session.deny", call.summary);
  else audit(owner, sender, "session.approve", `${lasting ? decision : "once"}: ${call.summary}`);
  if (decision === "deny") return "Denied.";
  if (!lasting) return decision === "once" ? "Approved." : "Approved once: no rule can cover this call.";
  return `Approved, and ${rules.join(", ")} is now allowed ${decision === "always" ? "in all your sessions in this project" : "in this session"}.`;
}
