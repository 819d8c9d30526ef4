import type { EventOf } from "@baton/protocol";
import { type KeyboardEvent, type ReactNode, useState } from "react";
import { attempt } from "../state/client.ts";
import { Button } from "../ui/buttons.tsx";
import { focusAtEnd, GrowingText, isComposing } from "../ui/GrowingText.tsx";
import { runAgain } from "./actions.tsx";

/** A past prompt, to be changed and run again. */
export function PromptEditor({ message, onClose }: { message: EventOf<"user_message">; onClose(): void }): ReactNode {
  const [text, setText] = useState(message.text);
  const [isSending, setSending] = useState(false);
  const canRun = !isSending && (text.trim() !== "" || message.attachments.length > 0);
  async function submit(): Promise<void> {
    if (!canRun) return;
    setSending(true);
    await attempt(runAgain(message, text));
    setSending(false);
  }
  function press(event: KeyboardEvent): void {
    if (isComposing(event) || event.shiftKey || !["Enter", "Escape"].includes(event.key)) return;
    event.preventDefault();
    if (event.key === "Enter") void submit();
    else onClose();
  }
  return (
    <div className="prompt-editor">
      <GrowingText
        ref={focusAtEnd}
        aria-label="Your edited message"
        value={text}
        onChange={(event): void => setText(event.target.value)}
        onKeyDown={press}
      />
      <div className="actions end">
        <Button onClick={onClose}>Cancel</Button>
        <Button className="primary" disabled={!canRun} onClick={submit}>
          Run again
        </Button>
      </div>
    </div>
  );
}
