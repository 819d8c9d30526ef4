import { showsDiff } from "@baton/transcript";
import type { Form } from "../form.ts";
import { paintDiffLine } from "./calls.ts";
import { accent, fold, hang, plain, pointer, style, wrap, wrapIn } from "./text.ts";

export const formBar = style.yellow("┃ ");

/** All that the user must be able to read before answering. Nothing in it is shortened. */
export function formSubject({ pending, question, replies }: Form, sessionId: string, width: number): string[] {
  const who = pending.sessionId === sessionId ? "The agent" : "A subagent";
  if (question) {
    const { length } = pending.questions;
    const count = length > 1 ? ` (${Math.min(replies.length + 1, length)} of ${length})` : "";
    return [style.yellow.bold(`${who} asks${count}`), ...wrap(plain(question.text), width)];
  }
  const [first = "", ...rest] = plain(pending.summary).split("\n");
  const paint = showsDiff(first) ? paintDiffLine : String;
  return [
    style.yellow.bold(`${who} needs approval`),
    ...[first, ...rest.map((line) => paint(line))].flatMap((line) => fold(line, width)),
    ...pending.rules.flatMap((rule) => hang(style.dim("Rule: "), fold(accent(plain(rule)), width - 6))),
  ];
}

function hintOf({ question, options, armed }: Form, typed: string): string {
  if (!armed) return typed ? `Send or clear your text to choose, or use ${question ? "/answer" : "/approve"}` : "…";
  if (!question) return "↑↓ or a number, then Enter · /deny WHY";
  if (options.length === 0) return "Type your answer, then Enter";
  return `${question.multiple ? "Space ticks, Enter confirms" : "↑↓ or a number, then Enter"} · or type your own`;
}

/** The options around the highlighted one, and how to choose. */
export function formChoices(form: Form, typed: string, width: number, rows: number): string[] {
  const { options, highlighted, armed, ticked, question } = form;
  const here = !armed ? -1 : typed ? Number(typed) - 1 : highlighted;
  const entries = options.map((option, index) => {
    const mark = `${index + 1}. ${question?.multiple ? `[${ticked.has(index) ? "x" : " "}] ` : ""}`;
    const paint = index === here ? accent : armed ? String : style.dim;
    return hang(pointer(index === here) + paint(mark), wrapIn(paint, option, width - mark.length - 2));
  });
  const lines = entries.flat();
  const room = Math.max(1, rows - 1);
  const first = Math.max(0, Math.min(entries.slice(0, highlighted).flat().length - (room >> 1), lines.length - room));
  return [...lines.slice(first, first + room), ...wrapIn(style.dim, hintOf(form, typed), width)];
}
