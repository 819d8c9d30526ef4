import { counted, type Firing, type RunRequest, type Session } from "@baton/protocol";

const states = { idle: "", waiting: "waiting for a node", running: "running", needs_input: "needs input" };
const endings = {
  completed: "completed",
  stopped: "stopped",
  max_rounds: "out of rounds",
  circuit_breaker: "stuck in a loop",
  failed: "failed",
};

function outcomeOf({ state, lastDone, verdict }: Session): string {
  if (state !== "idle" || !lastDone) return states[state] || state;
  return `${endings[lastDone] ?? lastDone}${verdict ? `, check ${verdict.passed ? "passed" : "failed"}` : ""}`;
}

/** What came of a schedule's or a trigger's firing, in a few words. */
export function describeFiring({ sessionId, session, problem, skipped }: Firing): string {
  const gone = sessionId ? "deleted" : "starting";
  const outcome = problem ? `could not start: ${problem}` : session ? outcomeOf(session) : gone;
  return skipped > 0 ? `${outcome}; ${counted(skipped, "due time")} skipped meanwhile` : outcome;
}

/** Where the sessions of a stored request work. */
export function describeWorkplace({ session }: RunRequest): string {
  if (session?.resumeSessionId) return `session ${session.resumeSessionId}`;
  const { kind = "scratch", dir, node, repo } = session?.workspace ?? {};
  if (repo) return `a clone of ${repo.url}${repo.ref && `#${repo.ref}`}`;
  return kind === "scratch" ? "a new, empty directory" : `${dir} on ${node}`;
}
