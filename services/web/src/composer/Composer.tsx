import { limits } from "@baton/protocol";
import { type AgentOf, parseInput } from "@baton/transcript";
import { ArrowUp, Paperclip, X } from "lucide-react";
import { type KeyboardEvent, type ReactNode, useEffect, useId, useRef, useState } from "react";
import { useNodes } from "../state/cluster.ts";
import { changeDraft, type Draft, draftOf, noteInDraft, useDraft } from "../state/drafts.ts";
import { IconButton } from "../ui/buttons.tsx";
import { useEscape } from "../ui/escape.ts";
import { GrowingText, isComposing, isSendKey } from "../ui/GrowingText.tsx";
import { isTouchScreen } from "../ui/screen.ts";
import { completionsFor, isHalfTyped } from "./completions.ts";
import { DraftFiles } from "./DraftFiles.tsx";

interface ComposerProps {
  /** For its agent's own commands. */
  session?: AgentOf;
  draftId: string;
  placeholder: string;
  onSend(draft: Draft): void;
  /** Settings, shown beside the send button. */
  children?: ReactNode;
}

function addFiles(draftId: string, added: Iterable<File>): void {
  const files = [...draftOf(draftId).files, ...added];
  const large = files.find(({ size }) => size > limits.maxAttachmentBytes);
  const refuse = (text: string): void => noteInDraft(draftId, text, true);
  if (large) refuse(`${large.name} is over the ${limits.maxAttachmentBytes >> 20} MiB that an attachment may hold.`);
  else if (files.length > limits.maxAttachments) refuse(`A message takes at most ${limits.maxAttachments} files.`);
  else changeDraft(draftId, { files });
}

function isMessage(text: string, session?: AgentOf): boolean {
  try {
    const input = parseInput(text, session);
    return "action" in input && input.action.kind?.$case === "say";
  } catch {
    return false;
  }
}

/** Files dropped anywhere on the page are attached, where the browser would leave the page to show them. */
function useDroppedFiles(draftId: string): void {
  useEffect(() => {
    const listening = new AbortController();
    const take = (event: DragEvent): void => {
      if (!event.dataTransfer?.types.includes("Files")) return;
      event.preventDefault();
      if (event.type === "drop") addFiles(draftId, event.dataTransfer.files);
    };
    for (const type of ["dragover", "drop"] as const) addEventListener(type, take, { signal: listening.signal });
    return (): void => listening.abort();
  }, [draftId]);
}

function Note({ draftId, text, failed }: { draftId: string } & NonNullable<Draft["note"]>): ReactNode {
  const dismiss = (): void => changeDraft(draftId, { note: undefined });
  useEscape(true, dismiss);
  return (
    <div className={failed ? "tray note failed" : "tray note"} role={failed ? "alert" : "status"}>
      <p>{text}</p>
      <IconButton icon={X} label="Dismiss" onClick={dismiss} />
    </div>
  );
}

export function Composer({ draftId, session, placeholder, onSend, children }: ComposerProps): ReactNode {
  const { text, files, note } = useDraft(draftId);
  const input = useRef<HTMLTextAreaElement>(null);
  const picker = useRef<HTMLInputElement>(null);
  const listId = useId();
  const [chosen, setChosen] = useState<number>();
  const [dismissed, setDismissed] = useState(false);
  const nodeNames = useNodes().map(({ name }) => name);
  const completions = dismissed ? [] : completionsFor(text, nodeNames, session);
  const active = chosen ?? 0;
  const empty = !text.trim() && files.length === 0;
  useDroppedFiles(draftId);
  useEffect(() => {
    // On a phone, focus would raise the keyboard over the conversation.
    if (!isTouchScreen()) input.current?.focus();
  }, []);

  function type(typed: string): void {
    changeDraft(draftId, { text: typed });
    setChosen(undefined);
    setDismissed(false);
  }

  function submit(): void {
    if (empty) return;
    // Only a message carries files. After a command they wait for the next one.
    const [sent, kept] = isMessage(text, session) ? [files, []] : [[], files];
    changeDraft(draftId, { text: "", files: kept, note: undefined });
    setChosen(undefined);
    // The indent of the first line is part of the message.
    onSend({ text: text.replace(/^\s*\n/, "").trimEnd(), files: sent });
  }

  /** Returns whether the key was taken. */
  function press(event: KeyboardEvent): boolean {
    const { key, shiftKey } = event;
    if (shiftKey) return false;
    const completion = completions[active];
    const step = { ArrowDown: 1, ArrowUp: completions.length - 1 }[key];
    const enterCompletes = key === "Enter" && (chosen !== undefined || isHalfTyped(text, completions));
    if (completion && step !== undefined) setChosen((active + step) % completions.length);
    else if (completion && completion.text !== text && (key === "Tab" || enterCompletes)) type(completion.text);
    else if (completion && key === "Escape") setDismissed(true);
    else if (isSendKey(event)) submit();
    else return false;
    return true;
  }

  return (
    <>
      {note && <Note draftId={draftId} {...note} />}
      <div className="composer">
        {completions.length > 0 && (
          <div id={listId} className="completions" role="listbox" aria-label="Commands">
            {completions.map((completion, index) => (
              <div
                key={completion.text}
                id={`${listId}-${index}`}
                ref={(option): void => void (index === active && option?.scrollIntoView({ block: "nearest" }))}
                role="option"
                tabIndex={-1}
                aria-selected={index === active}
                onMouseDown={(event): void => {
                  event.preventDefault();
                  type(completion.text);
                }}
              >
                <b>{completion.text}</b>
                <span className="clip">{completion.args}</span>
                <small>{completion.about}</small>
              </div>
            ))}
          </div>
        )}
        <DraftFiles files={files} onChange={(kept): void => changeDraft(draftId, { files: kept })} />
        <GrowingText
          ref={input}
          aria-label="Message"
          aria-autocomplete="list"
          aria-controls={completions.length > 0 ? listId : undefined}
          aria-activedescendant={completions.length > 0 ? `${listId}-${active}` : undefined}
          placeholder={placeholder}
          onBlur={(): void => setDismissed(true)}
          value={text}
          onChange={(event): void => type(event.target.value)}
          onKeyDown={(event): unknown => !isComposing(event) && press(event) && event.preventDefault()}
          onPaste={(event): void => {
            // Office programs copy a picture of the text along with it.
            if (event.clipboardData.files.length === 0 || event.clipboardData.types.includes("text/rtf")) return;
            event.preventDefault();
            addFiles(draftId, event.clipboardData.files);
          }}
        />
        <div className="composer-tools">
          <IconButton icon={Paperclip} label="Attach files" onClick={(): void => picker.current?.click()} />
          <input
            ref={picker}
            type="file"
            multiple
            hidden
            onChange={({ target }): void => {
              addFiles(draftId, target.files ?? []);
              target.value = "";
            }}
          />
          <div className="pills">{children}</div>
          <IconButton icon={ArrowUp} label="Send" className="send" disabled={empty} onClick={submit} />
        </div>
      </div>
    </>
  );
}
