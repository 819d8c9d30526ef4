import type { QueueItem, Session } from "@baton/protocol";
import { ArrowDown, ArrowUp, Check, Pencil, X } from "lucide-react";
import { type ReactNode, useEffect, useEffectEvent } from "react";
import { act } from "../state/client.ts";
import { useCanAct } from "../state/cluster.ts";
import { restoreDraft } from "../state/drafts.ts";
import { useKept } from "../state/storage.ts";
import { Button, IconButton } from "../ui/buttons.tsx";
import { useEscape } from "../ui/escape.ts";
import { focusAtEnd, GrowingText, onSendKey } from "../ui/GrowingText.tsx";

interface Edit {
  itemId: string;
  text: string;
}

interface EditorProps {
  sessionId: string;
  edit: Edit;
  onChange(edit?: Edit): void;
}

function Editor({ sessionId, edit: { itemId, text }, onChange }: EditorProps): ReactNode {
  async function save(): Promise<void> {
    if (await act(sessionId, { $case: "queueEdit", value: { target: { itemId }, text } })) onChange();
  }
  useEscape(true, () => onChange());
  return (
    <>
      <GrowingText
        ref={focusAtEnd}
        aria-label="Queued message"
        value={text}
        onChange={(event): void => onChange({ itemId, text: event.target.value })}
        onKeyDown={onSendKey(save)}
      />
      <IconButton icon={Check} label="Save" onClick={save} />
      <IconButton icon={X} label="Cancel" onClick={(): void => onChange()} />
    </>
  );
}

export function Queue({ session: { id, queue, queueHeld } }: { session: Session }): ReactNode {
  const canAct = useCanAct();
  const [edit, setEdit] = useKept<Edit | undefined>(`queue ${id}`, undefined);
  const overtaken = edit !== undefined && !queue.some((item) => item.id === edit.itemId);
  const rescue = useEffectEvent(() => {
    restoreDraft(
      id,
      { text: edit?.text ?? "", files: [] },
      "That message left the queue while you edited it. Here is your text.",
    );
    setEdit(undefined);
  });
  useEffect(() => {
    if (overtaken) rescue();
  }, [overtaken]);
  if (queue.length === 0) return null;

  // By id, since another window may have changed the positions.
  function controls({ id: itemId, text, truncated }: QueueItem, position: number): ReactNode {
    const move = (to: number): unknown => act(id, { $case: "queueMove", value: { target: { itemId }, to } });
    return (
      <>
        <IconButton
          icon={ArrowUp}
          label="Move up"
          disabled={position === 1}
          onClick={(): unknown => move(position - 1)}
        />
        <IconButton
          icon={ArrowDown}
          label="Move down"
          disabled={position === queue.length}
          onClick={(): unknown => move(position + 1)}
        />
        <IconButton
          icon={Pencil}
          label={truncated ? "Too long to edit here" : "Edit"}
          disabled={truncated}
          onClick={(): void => setEdit({ itemId, text })}
        />
        <IconButton
          icon={X}
          label="Remove"
          onClick={(): Promise<boolean> => act(id, { $case: "queueRemove", value: { itemId } })}
        />
      </>
    );
  }

  return (
    <section className="tray queue" aria-label="Queue">
      <header>
        <span className="grow">{queueHeld ? "The queue is held: nothing runs until it is resumed" : "Queued"}</span>
        {canAct && queueHeld && (
          <Button onClick={(): Promise<boolean> => act(id, { $case: "queueResume", value: {} })}>Resume</Button>
        )}
      </header>
      <ol>
        {queue.map((item, index) => (
          <li key={item.id}>
            {edit?.itemId === item.id ? (
              <Editor sessionId={id} edit={edit} onChange={setEdit} />
            ) : (
              <>
                <span className="clip grow">{item.text.slice(0, 300) || "Attachments"}</span>
                {canAct && controls(item, index + 1)}
              </>
            )}
          </li>
        ))}
      </ol>
    </section>
  );
}
