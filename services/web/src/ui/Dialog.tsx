import { type ReactNode, type SubmitEvent, useId, useState } from "react";
import { create } from "zustand";
import { explain } from "../state/client.ts";
import { Button } from "./buttons.tsx";
import { Field } from "./Field.tsx";

interface Question {
  title: string;
  body?: ReactNode;
  /** The label of the button that goes ahead. Without one, the dialog only informs. */
  action?: string;
  danger?: boolean;
}

interface Form<Result> extends Question {
  fields?: ReactNode;
  /** `text` gives a field's value by its name, as typed. It is "" for a checkbox that is off. */
  submit(text: (name: string) => string): Result | Promise<Result>;
}

type OpenDialog = Form<unknown> & { id: string; onClosed(): void };

const useDialogs = create<OpenDialog[]>(() => []);

/**
 * Resolves to what `submit` returns, or to nothing if the user backs out. If `submit` fails, the dialog says why and
 * keeps what was typed.
 */
export function askForm<Result>(form: Form<Result>): Promise<Result | undefined> {
  return new Promise((resolve) => {
    let result: Result | undefined;
    const dialog: OpenDialog = {
      ...form,
      id: crypto.randomUUID(),
      async submit(text): Promise<void> {
        result = await form.submit(text);
      },
      onClosed(): void {
        useDialogs.setState((open) => open.filter((each) => each !== dialog), true);
        resolve(result);
      },
    };
    useDialogs.setState((open) => [...open, dialog], true);
  });
}

/** Asks for one line, or with no `field` only shows the body. */
export function ask({
  field,
  ...question
}: Question & { field?: { label: string; value: string; suggestions?: readonly string[] } }): Promise<
  string | undefined
> {
  const fields = field && (
    <Field name="answer" label={field.label} defaultValue={field.value} suggestions={field.suggestions ?? []} />
  );
  return askForm({ ...question, fields, submit: (text) => text("answer").trim() });
}

export const confirm = async (question: Question): Promise<boolean> => (await ask(question)) !== undefined;

function showModal(dialog: HTMLDialogElement | null): void {
  dialog?.showModal();
  // It has focused its first field, whose text can then be typed over.
  if (document.activeElement instanceof HTMLInputElement) document.activeElement.select();
}

function Dialog({ title, body, fields, action, danger, submit, onClosed }: OpenDialog): ReactNode {
  const titleId = useId();
  const [{ pending, failure }, setState] = useState<{ pending?: boolean; failure?: string }>({});
  async function onSubmit(event: SubmitEvent<HTMLFormElement>): Promise<void> {
    event.preventDefault();
    if (pending) return;
    const form = event.currentTarget;
    const data = new FormData(form);
    setState({ pending: true });
    try {
      await submit((name) => String(data.get(name) ?? ""));
      form.closest("dialog")?.close();
    } catch (error) {
      setState({ failure: explain(error) });
    }
  }
  return (
    <dialog ref={showModal} aria-labelledby={titleId} onClose={onClosed}>
      <form onSubmit={onSubmit}>
        <h2 id={titleId}>{title}</h2>
        {body && <div className="dialog-body">{body}</div>}
        {fields}
        {failure && (
          <p className="bad" role="alert">
            {failure}
          </p>
        )}
        <div className="actions end">
          <Button onClick={(event): void => event.currentTarget.closest("dialog")?.close()}>
            {action ? "Cancel" : "Close"}
          </Button>
          {action && (
            <Button type="submit" aria-disabled={pending} className={danger ? "danger" : "primary"}>
              {action}
            </Button>
          )}
        </div>
      </form>
    </dialog>
  );
}

export function DialogHost(): ReactNode {
  return useDialogs().map((dialog) => <Dialog key={dialog.id} {...dialog} />);
}
