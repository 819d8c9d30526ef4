import { LoaderCircle, type LucideIcon } from "lucide-react";
import type { ReactNode } from "react";

export interface MarkProps {
  icon: LucideIcon;
  label: string;
  tone?: "good" | "bad" | "warn" | "spin";
}

export const running: MarkProps = { icon: LoaderCircle, label: "Running", tone: "spin" };

/** A status, told by shape and label as well as by colour. */
export function Mark({ icon: Icon, label, tone }: MarkProps): ReactNode {
  return (
    <span className={`mark ${tone ?? ""}`} role="img" aria-label={label} title={label}>
      <Icon />
    </span>
  );
}
