import { FileDiff, GitFork, History } from "lucide-react";
import { lazy, memo, Suspense, useState } from "react";
import { Boundary } from "../ui/Boundary.tsx";
import { IconButton } from "../ui/buttons.tsx";
import { useEscape } from "../ui/escape.ts";
import { fork, rewind } from "./actions.tsx";

const TurnChanges = lazy(() => import("./TurnChanges.tsx"));

interface Props {
  sessionId: string;
  turn: number;
  canFork: boolean;
  canRewind: boolean;
}

/** What can be done with a turn that has ended. */
export const TurnEnd = memo(({ sessionId, turn, canFork, canRewind }: Props) => {
  const [showsChanges, setShowsChanges] = useState(false);
  useEscape(showsChanges, () => setShowsChanges(false));
  return (
    <div className="turn-end">
      <div className="actions">
        <small>Turn {turn}</small>
        <IconButton
          icon={FileDiff}
          label={`Changes of turn ${turn}`}
          aria-expanded={showsChanges}
          onClick={(): void => setShowsChanges(!showsChanges)}
        />
        {canFork && (
          <>
            <IconButton
              icon={History}
              label={`Rewind to the end of turn ${turn}`}
              disabled={!canRewind}
              onClick={(): unknown => rewind(sessionId, { turn })}
            />
            <IconButton
              icon={GitFork}
              label={`Fork from the end of turn ${turn}`}
              onClick={(): unknown => fork(sessionId, turn)}
            />
          </>
        )}
      </div>
      {showsChanges && (
        <Boundary>
          <Suspense>
            <TurnChanges sessionId={sessionId} turn={turn} />
          </Suspense>
        </Boundary>
      )}
    </div>
  );
});
