import type { EventOf } from "@baton/protocol";
import { type ReactNode, useRef } from "react";
import { Button } from "../ui/buttons.tsx";
import { useEscape } from "../ui/escape.ts";
import { focusAtEnd, GrowingText, onSendKey } from "../ui/GrowingText.tsx";
import { runAgain } from "./actions.tsx";

interface Props {
  message: EventOf<"user_message">;
  text: string;
  /** With no text, the editor closes. */
  onChange(text?: string): void;
}

/** A past prompt, to be changed and run again. */
export function PromptEditor({ message, text, onChange }: Props): ReactNode {
  const run = useRef<HTMLButtonElement>(null);
  useEscape(true, () => onChange());
  async function submit(): Promise<void> {
    if (await runAgain(message, text)) onChange();
  }
  return (
    <div className="prompt-editor">
      <GrowingText
        ref={focusAtEnd}
        aria-label="Your edited message"
        value={text}
        onChange={(event): void => onChange(event.target.value)}
        onKeyDown={onSendKey(() => run.current?.click())}
      />
      <div className="actions end">
        <Button onClick={(): void => onChange()}>Cancel</Button>
        <Button
          ref={run}
          className="primary"
          disabled={!text.trim() && message.attachments.length === 0}
          onClick={submit}
        >
          Run again
        </Button>
      </div>
    </div>
  );
}
