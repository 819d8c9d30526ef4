import { createHash } from "node:crypto";
import {
  ActRequest,
  Answer,
  type Chat,
  type ChatPrompt,
  type ChatPrompt_Choice,
  type Incoming,
  type Loose,
  type Outgoing,
  type Pending,
} from "@baton/protocol";
import { parseInput, showsDiff } from "@baton/transcript";
import { codeBlock } from "./split.ts";

export type Message = Pick<Outgoing, "text"> & Partial<Pick<Outgoing, "markdown" | "buttons" | "repeatable" | "file">>;

/** About what a button shows on a phone. */
const maxButtonChars = 30;

export function promptId({ sessionId, callId }: Pending): string {
  return createHash("sha256").update(`${sessionId} ${callId}`).digest("hex").slice(0, 20);
}

function choicesOf({ kind, rules, questions }: Pending): ChatPrompt_Choice[] {
  const choice = (label: string, answer: Loose<typeof Answer>): ChatPrompt_Choice => ({
    label,
    answer: Answer.create(answer),
  });
  if (kind === "approval") {
    const lasting = [
      choice("Approve for this session", { decision: "session" }),
      choice("Approve always", { decision: "always" }),
    ];
    return [choice("Approve", { decision: "once" }), choice("Deny", {}), ...(rules.length > 0 ? lasting : [])];
  }
  const [only, another] = questions;
  if (!only || another || only.multiple) return [];
  return only.options.map((option) => choice(option, { decision: "reply", replies: [{ values: [option] }] }));
}

export function lastNumberOf({ firstNumber, choices }: ChatPrompt): number {
  return firstNumber + choices.length - 1;
}

/** Its numbers are new to the person, so a late reply to a prompt that was settled elsewhere can't approve this one. */
export function promptFor(sessionId: string, call: Pending, chat: Pick<Chat, "prompts" | "lastNumber">): ChatPrompt {
  return {
    id: promptId(call),
    sessionId,
    callerId: call.sessionId,
    callId: call.callId,
    question: call.kind === "question",
    choices: choicesOf(call),
    firstNumber: Math.max(chat.lastNumber, ...chat.prompts.map(lastNumberOf)) + 1,
  };
}

function numbered(labels: readonly string[], first: number): string {
  return labels.map((label, index) => `${first + index}. ${label}`).join("\n");
}

function describeCall({ kind, summary, rules, questions }: Pending, hasChoices: boolean): string[] {
  if (kind === "approval") {
    const lasting =
      rules.length > 0 ? ["Approving for the session, or always, allows:", codeBlock(rules.join("\n"))] : [];
    return ["Allow this?", codeBlock(summary, showsDiff(summary) ? "diff" : ""), ...lasting];
  }
  if (hasChoices) return questions.map(({ text }) => text);
  const several = questions.some(({ multiple }) => multiple) ? ", several options as 1,3" : "";
  const between = questions.length > 1 ? ", with | between the answers" : "";
  const asked = questions.map(({ text, options }) => `${text}\n${numbered(options, 1)}`.trim());
  return [...asked, `Send /answer and your answer${several}${between}.`];
}

/** `heading` names the session, where it is not the one that the chat follows. */
export function showPrompt(prompt: ChatPrompt, call: Pending, heading: string, hasButtons: boolean): Message {
  const labels = prompt.choices.map(({ label }) => label);
  const numbers =
    labels.length > 0
      ? `Reply with a number:
${numbered(labels, prompt.firstNumber)}`
      : "";
  const spelledOut = labels.some((label) => label.length > maxButtonChars) ? numbered(labels, 1) : "";
  return {
    text: [heading, ...describeCall(call, labels.length > 0), hasButtons ? spelledOut : numbers]
      .filter(Boolean)
      .join("\n\n"),
    markdown: !prompt.question,
    buttons: hasButtons ? labels.map((label, index) => ({ label, data: `${prompt.id}:${index}` })) : [],
    repeatable: true,
  };
}

function typedAnswer(text: string): Answer | undefined {
  try {
    const input = parseInput(text);
    return "action" in input && input.action.kind?.$case === "answer" ? input.action.kind.value : undefined;
  } catch {
    // The coordinator gives the same error, when it is sent the text.
    return undefined;
  }
}

/** The answer that a message gives, if any. `followedId` is the chat's own session, whose prompts come first. */
export function answerIn(
  { text, button, files }: Incoming,
  { prompts, sessionId: followedId }: { prompts: readonly ChatPrompt[]; sessionId: string },
  hasButtons: boolean,
): ActRequest | undefined {
  const request = (prompt?: ChatPrompt, answer?: Answer): ActRequest | undefined =>
    prompt &&
    answer &&
    ActRequest.create({
      sessionId: prompt.callerId,
      action: { kind: { $case: "answer", value: { ...answer, callId: prompt.callId } } },
    });
  if (button) {
    const [id, index] = button.split(":");
    const prompt = prompts.find((candidate) => candidate.id === id);
    return request(prompt, prompt?.choices[Number(index)]?.answer);
  }
  // Chinese keyboards give full-width digits and commas.
  const plain = text.normalize("NFKC").trim();
  if (files.length > 0 || !plain) return undefined;
  for (const prompt of hasButtons || !/^\d+$/.test(plain) ? [] : prompts) {
    const choice = prompt.choices[Number(plain) - prompt.firstNumber];
    if (choice) return request(prompt, choice.answer);
  }
  const own = prompts.filter(({ sessionId }) => sessionId === followedId);
  if (!/^\/[a-z]+(\s|$)/i.test(plain)) {
    const reply = /^[\d\s,|]+$/.test(plain) ? plain : text;
    return request(
      own.find(({ question }) => question),
      typedAnswer(`/answer ${reply}`),
    );
  }
  const answer = typedAnswer(text);
  const fits = ({ question }: ChatPrompt): boolean =>
    answer?.decision === "deny" || question === (answer?.decision === "reply");
  return request(own.find(fits) ?? prompts.findLast(fits), answer);
}

/** Whether a message that gives no answer was meant as one. */
export function isLateReply({ text }: Incoming, { lastNumber }: Chat): boolean {
  const number = Number(text.normalize("NFKC"));
  return Number.isInteger(number) && number >= 1 && number <= lastNumber;
}
