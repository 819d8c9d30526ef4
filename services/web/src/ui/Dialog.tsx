import { type ReactNode, useId } from "react";
import { create } from "zustand";
import { Button } from "./buttons.tsx";

interface Question {
  title: string;
  body?: ReactNode;
  /** The label of the button that goes ahead. Without one, the dialog only informs. */
  action?: string;
  danger?: boolean;
  field?: { label: string; value: string; suggestions?: readonly string[] };
}

const useDialog = create<{ open?: Question & { id: string; resolve(answer?: string): void } }>(() => ({}));

/** Resolves to the `answer` field of the dialog, or "" if it has none, or to nothing if the user backs out. */
export function ask(question: Question): Promise<string | undefined> {
  return new Promise((resolve) => useDialog.setState({ open: { ...question, id: crypto.randomUUID(), resolve } }));
}

export const confirm = async (question: Question): Promise<boolean> => (await ask(question)) !== undefined;

function showModal(dialog: HTMLDialogElement | null): void {
  dialog?.showModal();
  dialog?.querySelector<HTMLInputElement>("input[type=text]")?.select();
}

export function DialogHost(): ReactNode {
  const { open } = useDialog();
  const titleId = useId();
  const listId = useId();
  if (!open) return null;
  const { title, body, action, danger, field } = open;
  function closed(dialog: HTMLDialogElement): void {
    const answer = new FormData(dialog.querySelector("form") ?? undefined).get("answer") ?? "";
    useDialog.setState({ open: undefined });
    open?.resolve(dialog.returnValue ? String(answer).trim() : undefined);
  }
  return (
    <dialog
      key={open.id}
      ref={showModal}
      aria-labelledby={titleId}
      onClose={(event): void => closed(event.currentTarget)}
    >
      <form method="dialog">
        <h2 id={titleId}>{title}</h2>
        {body && <div className="dialog-body">{body}</div>}
        {field && (
          <label className="field">
            {field.label}
            <input type="text" name="answer" defaultValue={field.value} list={listId} autoComplete="off" />
            <datalist id={listId}>
              {field.suggestions?.map((value) => (
                <option key={value} value={value} />
              ))}
            </datalist>
          </label>
        )}
        <div className="actions end">
          <Button onClick={(event): void => event.currentTarget.closest("dialog")?.close()}>
            {action ? "Cancel" : "Close"}
          </Button>
          {action && (
            <Button type="submit" value="yes" className={danger ? "danger" : "primary"}>
              {action}
            </Button>
          )}
        </div>
      </form>
    </dialog>
  );
}
