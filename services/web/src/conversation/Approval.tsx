import { type Answer, type Pending, safeText } from "@baton/protocol";
import { showsDiff } from "@baton/transcript";
import { ShieldQuestion } from "lucide-react";
import { type ReactNode, useState } from "react";
import { act } from "../state/client.ts";
import { useCanAct } from "../state/cluster.ts";
import { useKept } from "../state/storage.ts";
import { Button } from "../ui/buttons.tsx";

/** Answers a waiting call. `busy` lasts until the session's new state takes the prompt away, or the answer fails. */
export function useAnswer({ sessionId, callId }: Pending): { busy: boolean; answer(given: Partial<Answer>): void } {
  const [busy, setBusy] = useState(false);
  return {
    busy,
    answer(given): void {
      setBusy(true);
      void act(sessionId, { $case: "answer", value: { ...given, callId } }).then(setBusy);
    },
  };
}

const diffClasses: Record<string, string> = { "+": "added", "-": "removed" };

function paintDiff(summary: string): ReactNode {
  return Array.from(summary.matchAll(/[^\n]*\n|[^\n]+/g), ({ 0: line, index }) => (
    <span key={index} className={diffClasses[line.charAt(0)]}>
      {line}
    </span>
  ));
}

export function Approval({ pending }: { pending: Pending }): ReactNode {
  const { busy, answer } = useAnswer(pending);
  const [why, setWhy] = useKept(`why ${pending.sessionId} ${pending.callId}`, "");
  const canAct = useCanAct();
  const isOwner = useCanAct("own");
  const { summary, rules } = pending;
  return (
    <fieldset className="prompt" disabled={busy}>
      <legend>
        <ShieldQuestion /> {canAct ? "Allow this?" : "Waiting for approval"}
      </legend>
      {/* Never folded: the part left out could be the part that matters. */}
      <pre className="output">{showsDiff(summary) ? paintDiff(safeText(summary)) : safeText(summary)}</pre>
      {canAct && (
        <>
          <div className="actions">
            <Button className="primary" onClick={(): void => answer({ decision: "once" })}>
              Allow once
            </Button>
            {rules.length > 0 && (
              <Button onClick={(): void => answer({ decision: "session" })}>Allow for this session</Button>
            )}
            {rules.length > 0 && isOwner && (
              <Button onClick={(): void => answer({ decision: "always" })}>Always allow</Button>
            )}
          </div>
          {rules.length > 0 && (
            <small>
              Allowing for the session, or always, adds the rule <code>{safeText(rules.join(", "))}</code>
            </small>
          )}
          <form
            className="actions"
            onSubmit={(event): void => {
              event.preventDefault();
              answer({ decision: "deny", why });
            }}
          >
            <input
              type="text"
              aria-label="Reason to deny"
              placeholder="Reason to deny (optional)"
              value={why}
              onChange={(event): void => setWhy(event.target.value)}
            />
            <Button type="submit">Deny</Button>
          </form>
        </>
      )}
    </fieldset>
  );
}
