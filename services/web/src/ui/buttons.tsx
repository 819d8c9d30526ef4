import { Check, ChevronDown, Copy, type LucideIcon } from "lucide-react";
import { type ReactNode, useState } from "react";
import { type PressProps, usePress } from "./press.ts";

export function Button({ className = "", ...props }: PressProps): ReactNode {
  return <button type="button" className={`button ${className}`} {...usePress(props)} />;
}

type IconButtonProps = PressProps & { icon: LucideIcon; label: string };

export function IconButton({ icon: Icon, label, className = "", ...props }: IconButtonProps): ReactNode {
  return (
    <button type="button" className={`icon-button ${className}`} aria-label={label} title={label} {...usePress(props)}>
      <Icon />
    </button>
  );
}

export function CopyButton({ text, label }: { text: string; label: string }): ReactNode {
  const [copied, setCopied] = useState(false);
  async function copy(): Promise<void> {
    await navigator.clipboard.writeText(text);
    setCopied(true);
    setTimeout(() => setCopied(false), 1500);
  }
  return <IconButton icon={copied ? Check : Copy} label={copied ? "Copied" : label} onClick={copy} />;
}

interface PickerProps {
  icon: LucideIcon;
  label: string;
  /** What the closed picker says. */
  shown: string;
  value: string;
  onPick(value: string): void;
  children: ReactNode;
}

/** The browser's own select, laid invisibly over a label that is only as wide as the choice. */
export function Picker({ icon: Icon, label, shown, value, onPick, children }: PickerProps): ReactNode {
  return (
    <span className="pill" title={label}>
      <Icon />
      <span aria-hidden>{shown}</span>
      <ChevronDown className="caret" />
      <select aria-label={label} value={value} onChange={(event): void => onPick(event.target.value)}>
        {children}
      </select>
    </span>
  );
}
