import { ChevronRight } from "lucide-react";
import { type ReactNode, useState } from "react";
import { useEscape } from "./escape.ts";

interface ToggleProps {
  open: boolean;
  onToggle(open: boolean): void;
  children: ReactNode;
}

/** One line that opens and closes what follows it. */
export function Toggle({ open, onToggle, children }: ToggleProps): ReactNode {
  return (
    <button type="button" className="toggle" aria-expanded={open} onClick={(): void => onToggle(!open)}>
      {children}
      <ChevronRight className="chevron" />
    </button>
  );
}

interface DisclosureProps {
  className: string;
  summary: ReactNode;
  /** Holds until the user chooses. */
  open?: boolean;
  /** Esc closes it. */
  isPanel?: boolean;
  children: ReactNode;
}

/** Unlike `details`, it draws nothing of what is closed. */
export function Disclosure({
  className,
  summary,
  open = false,
  isPanel = false,
  children,
}: DisclosureProps): ReactNode {
  const [chosen, choose] = useState<boolean>();
  useEscape(isPanel && (chosen ?? open), () => choose(false));
  return (
    <div className={className}>
      <Toggle open={chosen ?? open} onToggle={choose}>
        {summary}
      </Toggle>
      {(chosen ?? open) && children}
    </div>
  );
}
