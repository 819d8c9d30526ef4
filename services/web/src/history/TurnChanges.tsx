import type { ReactNode } from "react";
import { useLoaded } from "../ui/hooks.ts";
import { ChangedFiles, compareTrees } from "./ChangedFiles.tsx";

export default function TurnChanges({ sessionId, turn }: { sessionId: string; turn: number }): ReactNode {
  const diffs = useLoaded(
    (signal) => compareTrees({ sessionId, from: `before:${turn}`, to: `turn:${turn}` }, signal),
    turn,
  );
  return (
    <section className="turn-changes" aria-label={`Changes of turn ${turn}`}>
      <ChangedFiles {...diffs} empty="This turn changed no file." />
    </section>
  );
}
