import { type ReactNode, useMemo, useState } from "react";
import { diffLines } from "./diff-lines.ts";
import { Unfold } from "./Output.tsx";

const foldedLines = 60;
const linesPerStep = 2000;
const signs = { added: "+", removed: "−", same: "", note: "" };

export function Diff({ patch }: { patch: string }): ReactNode {
  const lines = useMemo(() => diffLines(patch), [patch]);
  const [shown, setShown] = useState(foldedLines);
  const whole = shown >= lines.length;
  return (
    <>
      <div className="diff">
        {lines.slice(0, shown).map(({ index, kind, text, number }) => (
          <div key={index} className={kind}>
            <span className="number">{number}</span>
            <span className="sign">{signs[kind]}</span>
            <span>{text}</span>
          </div>
        ))}
      </div>
      {lines.length > foldedLines && (
        <Unfold
          open={whole}
          label={`Show more (${lines.length - shown} left)`}
          onToggle={(): void => setShown(whole ? foldedLines : shown + linesPerStep)}
        />
      )}
    </>
  );
}

export function DiffStat({ patch }: { patch: string }): ReactNode {
  const lines = useMemo(() => diffLines(patch), [patch]);
  const added = lines.filter(({ kind }) => kind === "added").length;
  const removed = lines.filter(({ kind }) => kind === "removed").length;
  return (
    <span className="diff-stat">
      {added > 0 && <span className="good">+{added}</span>}
      {removed > 0 && <span className="bad">−{removed}</span>}
    </span>
  );
}
