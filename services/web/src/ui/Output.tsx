import { counted } from "@baton/protocol";
import { type ReactNode, useState } from "react";
import stripAnsi from "strip-ansi";
import { CopyButton } from "./buttons.tsx";

const folded = { lines: 12, chars: 2000 };

export function Unfold({ open, label, onToggle }: { open: boolean; label: string; onToggle(): void }): ReactNode {
  return (
    <button type="button" className="unfold" aria-expanded={open} onClick={onToggle}>
      {open ? "Show less" : label}
    </button>
  );
}

/** Plain text, folded when long: to its start, or to its end while it is still growing. */
export function Output({ text: raw, live }: { text: string; live?: boolean }): ReactNode {
  const [open, setOpen] = useState(false);
  const text = stripAnsi(raw).trimEnd();
  const lines = text.split("\n");
  const part = live
    ? lines.slice(-folded.lines).join("\n").slice(-folded.chars)
    : lines.slice(0, folded.lines).join("\n").slice(0, folded.chars);
  return (
    <>
      <pre className="output">{open ? text : part}</pre>
      {part !== text && (
        <Unfold
          open={open}
          label={`Show all (${counted(lines.length, "line")})`}
          onToggle={(): void => setOpen(!open)}
        />
      )}
    </>
  );
}

/** A command for the user to paste into a terminal. */
export function Command({ text, label = "Copy the command" }: { text: string; label?: string }): ReactNode {
  return (
    <div className="command">
      <code>{text}</code>
      <CopyButton text={text} label={label} />
    </div>
  );
}
