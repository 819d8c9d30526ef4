import type { Client } from "@baton/client";
import { BatonError, fromWireEvents, hasCode, type Session, safeLine } from "@baton/protocol";
import { note, shortId } from "../output/output.ts";

/** In a turn a checkpoint waits for the running call, which may take an hour. */
const waitInTurnMs = 2000;

export async function withStoredFiles(client: Client, sessionId: string): Promise<Session> {
  const session = await client.api.sessions.get({ sessionId });
  const { workspace, parentId } = session;
  if (workspace?.kind === "shared")
    throw new BatonError("conflict", `This subagent works in the files of ${parentId}.`);
  if (workspace?.kind !== "fixed") return session;
  const message = `This session edits ${workspace.dir} on ${workspace.node} in place, so Baton holds no copy of its files. \`baton files diff ${shortId(session.id)} --turn N\` shows what a turn changed.`;
  throw new BatonError("conflict", message);
}

/** Has a live node store its files as they are now. Resolves to what the stored ones lack all the same, a line each. */
export async function refreshStored(client: Client, before: Session): Promise<string[]> {
  const signal = before.state === "running" ? AbortSignal.timeout(waitInTurnMs) : undefined;
  const { taken, session } = await client.checkpoint(before.id, { signal }).catch((error) => {
    // A viewer may not ask.
    if (signal?.aborted || hasCode(error, "forbidden")) return { taken: false, session: before };
    throw error;
  });
  const { node, checkpointProblem, hasBackground, state } = session;
  const missing: string[] = [];
  if (checkpointProblem) {
    missing.push(`what was done since the last good checkpoint, which is only on ${node}. ${checkpointProblem}`);
  } else if (hasBackground && !taken && state !== "running") {
    missing.push(`whatever background commands have written since the last checkpoint: ${node} could not be asked.`);
  }
  for (const path of await stalePathsOf(client, session)) {
    missing.push(`the newest ${path}, which ${node} could not read whole. Stop what writes to it, and try again.`);
  }
  return missing;
}

async function stalePathsOf(client: Client, { id, head }: Session): Promise<string[]> {
  for (let before = head + 1; before > 1; ) {
    const events = fromWireEvents((await client.api.sessions.read({ sessionId: id, before })).events);
    const last = events.findLast((event) => event.type === "checkpoint" && !event.problem);
    if (last?.type === "checkpoint") return last.stalePaths;
    before = events[0]?.seq ?? 0;
  }
  return [];
}

export function noteUnfinished({ state, hasBackground }: Session, missing: readonly string[]): void {
  if (state !== "idle") note("The turn is still going on: these are its files as of its last checkpoint.");
  else if (hasBackground && missing.length === 0) note("A background command may still write more.");
}

/** Work that is missing fails the command, after it has done what it could. */
export function noteMissing(missing: readonly string[]): void {
  for (const what of missing) note(`Missing: ${safeLine(what)}`);
  if (missing.length > 0) process.exitCode = 1;
}
