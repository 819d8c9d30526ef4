// Guarantee 4. Each call leaves a file and each command lists them all, so the log shows what every command should see.
import type { Archive, EventOf } from "@baton/protocol";
import { ofType } from "../support/sessions.ts";
import { at, type Check, type Demand, effectsOf } from "./evidence.ts";

/** Tokens whose node was lost, for another, before any checkpoint could hold their file. */
function leftBehind(log: Archive, sharers: readonly Archive[]) {
  const sharersCheckpoints = sharers.flatMap(({ records }) => ofType(records, "checkpoint"));
  return effectsOf(log).flatMap(({ token, start }) => {
    // An outside agent's start comes with a checkpoint of its memory, taken before the call.
    const own = start && log.records[start.seq];
    const next = start && (own?.type === "checkpoint" ? log.records[own.seq] : own);
    if (!start || next?.type !== "node_changed" || next.node === start.node) return [];
    return sharersCheckpoints.some(({ node }) => node === start.node) ? [] : [token];
  });
}

/** The finished calls of a session and of the subagents that share its files, placed by the session's log and no clock. */
function finishedCalls(owner: Archive, sharers: readonly Archive[]) {
  const own = effectsOf(owner).map((effect) => ({ ...effect, from: effect.seq, to: effect.result?.seq }));
  const shared = sharers.flatMap((sharer) => {
    const spawn = ofType(owner.records, "subagent_started").find(({ childId }) => childId === sharer.session.id);
    const end = ofType(owner.records, "tool_result").find(({ callId }) => callId === spawn?.callId);
    // A subagent that was given up on may go on for a moment.
    const to = end?.status === "success" ? end.seq : undefined;
    return effectsOf(sharer).map((effect) => ({ ...effect, from: spawn?.seq ?? 0, to }));
  });
  return [...own, ...shared].filter(({ finished }) => finished);
}

/** Returns the tokens whose files the workspace must have in the end. */
function checkWorkspace(owner: Archive, sharers: readonly Archive[], demand: Demand) {
  const calls = finishedCalls(owner, sharers);
  const rewinds: EventOf<"rewound">[] = ofType(owner.records, "rewound");
  const isHidden = (seq: number, asOf: number) =>
    rewinds.findLast((rewind) => rewind.seq < asOf)?.hidden.some(({ after, through }) => after < seq && seq <= through);
  // What is left in a user's own directory rightly comes back with a move home.
  const lost = owner.session.workspace?.kind === "scratch" ? leftBehind(owner, sharers) : [];
  for (const { start, result, isCommand, from } of calls) {
    if (!isCommand || !start || !result) continue;
    const listed = new Set(result.output.split("\n"));
    const earlier = calls.filter(({ result: other, to = from }) =>
      other?.sessionId === start.sessionId ? other.seq < start.seq : to < from,
    );
    const missing = earlier.filter((call) => !listed.has(call.token) && !isHidden(call.from, from));
    const tokens = missing.map(({ token }) => token);
    demand(missing.length === 0, `the files at ${at(result)} are older than the log: ${tokens} missing`);
    for (const { token } of earlier.filter((call) => isHidden(call.from, from)))
      demand(!listed.has(token), `${at(result)} lists ${token}, which was rewound`);
    for (const token of lost) demand(!listed.has(token), `${at(result)} lists ${token}, which no checkpoint held`);
  }
  return calls.filter(({ from }) => !isHidden(from, Number.POSITIVE_INFINITY)).map(({ token }) => token);
}

export const filesMatchTheLog: Check = ({ accounts }, demand) => {
  const shares = ({ session }: Archive) => session.workspace?.kind === "shared";
  for (const { story, log, subagents, stored, home } of accounts) {
    for (const subagent of subagents) if (!shares(subagent)) checkWorkspace(subagent, [], demand);
    for (const { result, isCommand, finished } of story.bulk ? effectsOf(log) : []) {
      if (result && isCommand && finished)
        demand(result.output.includes(`${story.bulk}\n`), `the large files at ${at(result)} are not those sent`);
    }
    const kept = story.workspace.kind === "fixed" ? home?.made : stored;
    for (const token of checkWorkspace(log, subagents.filter(shares), demand))
      demand(kept?.includes(`made/${token}`), `${story.id} ends without the file of ${token}`);
  }
};
