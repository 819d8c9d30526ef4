import type { Pending } from "@baton/protocol";
import { type FormEvent, type ReactNode, useId } from "react";
import { useCanAct } from "../state/cluster.ts";
import { useKept } from "../state/storage.ts";
import { Button } from "../ui/buttons.tsx";
import { useAnswer } from "./Approval.tsx";

interface Choice {
  picked: string[];
  written: string;
}

const noChoice: Choice = { picked: [], written: "" };
const valuesOf = ({ picked, written }: Choice): string[] => (written.trim() ? [...picked, written.trim()] : picked);

/** One question at a time. The answers are sent together. */
export function QuestionWizard({ pending }: { pending: Pending }): ReactNode {
  const { questions } = pending;
  const { busy, answer } = useAnswer(pending);
  const unanswered = { step: 0, choices: questions.map(() => noChoice) };
  const [{ step, choices }, keep] = useKept(`answers ${pending.sessionId} ${pending.callId}`, unanswered);
  const canAct = useCanAct();
  const name = useId();
  const question = questions[step];
  if (!question) return null;
  const { text, options, multiple } = question;
  const choice = choices[step] ?? noChoice;
  const { picked, written } = choice;
  const last = step === questions.length - 1;
  const choose = (next: Choice): void => keep({ step, choices: choices.with(step, next) });
  const setStep = (next: number): void => keep({ step: next, choices });

  function pick(option: string, checked: boolean): void {
    if (!multiple) choose({ picked: [option], written: "" });
    else choose({ written, picked: options.filter((other) => (other === option ? checked : picked.includes(other))) });
  }

  function submit(event: FormEvent): void {
    event.preventDefault();
    if (last) answer({ decision: "reply", replies: choices.map((each) => ({ values: valuesOf(each) })) });
    else setStep(step + 1);
  }

  return (
    <form onSubmit={submit}>
      <fieldset className="prompt" disabled={busy || !canAct}>
        <legend>{text}</legend>
        {options.map((option) => (
          <label key={option} className="option">
            <input
              type={multiple ? "checkbox" : "radio"}
              name={name}
              checked={picked.includes(option)}
              onChange={(event): void => pick(option, event.target.checked)}
            />
            {option}
          </label>
        ))}
        {canAct && (
          <>
            <input
              type="text"
              aria-label="Your own answer"
              placeholder={options.length > 0 ? "Or write your own answer" : "Your answer"}
              value={written}
              onChange={(event): void => choose({ picked: multiple ? picked : [], written: event.target.value })}
            />
            <div className="actions end">
              {questions.length > 1 && (
                <small className="grow">
                  Question {step + 1} of {questions.length}
                </small>
              )}
              <Button onClick={(): void => answer({ decision: "deny" })}>Decline</Button>
              {step > 0 && <Button onClick={(): void => setStep(step - 1)}>Back</Button>}
              <Button type="submit" className="primary" disabled={valuesOf(choice).length === 0}>
                {last ? "Send answers" : "Next"}
              </Button>
            </div>
          </>
        )}
      </fieldset>
    </form>
  );
}
