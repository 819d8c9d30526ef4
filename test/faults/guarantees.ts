import { isDeepStrictEqual } from "node:util";
import type { Event } from "@baton/protocol";
import { ofType } from "../support/sessions.ts";
import { filesMatchTheLog } from "./check-files.ts";
import { type Account, at, type Check, type Demand, type Evidence, effectsOf, logsOf, type Sent } from "./evidence.ts";
import { scheduleSeconds } from "./plan.ts";

const allLogs = ({ accounts }: Evidence) => accounts.flatMap(logsOf);

/** `sent` is in the order of acknowledgement. */
export function checkMessages(sent: readonly Sent[], records: readonly Event[], demand: Demand) {
  const logged = ofType(records, "user_message");
  for (const { itemId, text, removed } of sent) {
    const found = logged.filter((record) => record.itemId === itemId).map((record) => record.text);
    demand(isDeepStrictEqual(found, removed ? [] : [text]), `"${text}" (removed: ${removed}) is logged as [${found}]`);
  }
  const delivered = logged.map((record) => ({
    record,
    place: sent.findIndex(({ itemId }) => itemId === record.itemId),
  }));
  for (const { record, place } of delivered) demand(place >= 0, `${at(record)} was never acknowledged`);
  // Steers overtake the queue by design, so each of the two keeps an order of its own.
  const queued = delivered.filter(({ place }) => sent[place]?.mode === "queue");
  for (const lane of [queued, delivered.filter(({ record }) => record.kind !== "prompt")]) {
    for (const [index, { record, place }] of lane.entries())
      demand(place > (lane[index - 1]?.place ?? -1), `${at(record)} was overtaken by a later message`);
  }
}

const nothingLostOrDoubled: Check = ({ accounts, firings }, demand) => {
  for (const { story, log } of accounts) {
    const records = log.records.slice(story.inherited);
    if (story.sent) checkMessages(story.sent, records, demand);
    else demand(ofType(records, "user_message").length === 1, `${story.id} was not prompted once by its schedule`);
  }
  const periods = firings.map(({ atMs }) => Math.floor(atMs / 1000 / scheduleSeconds));
  demand(new Set(periods).size === periods.length, `a schedule fired twice for one time: ${periods}`);
};

export function checkWriters(records: readonly Event[], demand: Demand) {
  let holder = "";
  for (const [index, record] of records.entries()) {
    const before = records[index - 1];
    const next = records[index + 1];
    // A prompt is logged just ahead of the record that names its node.
    if (record.type === "node_changed" || (next?.type === "node_changed" && next.epoch === record.epoch))
      holder = record.node;
    demand(record.seq === index + 1, `${at(record)} is in place ${index + 1}`);
    demand(record.epoch >= (before?.epoch ?? 0), `${at(record)} has epoch ${record.epoch}, after ${before?.epoch}`);
    demand(record.epoch !== before?.epoch || record.node === before.node, `${at(record)} is its epoch's second writer`);
    demand([holder, ""].includes(record.node), `${at(record)} is by ${record.node}, while ${holder} held the session`);
  }
}

const oneWriter: Check = (evidence, demand) => {
  for (const { records } of allLogs(evidence)) checkWriters(records, demand);
  for (const answer of evidence.staleWrites) demand(answer === "fenced", `an append of a past epoch was "${answer}"`);
  for (const start of evidence.lateStarts) demand(false, start);
};

const atMostOnce: Check = (evidence, demand) => {
  const commands = evidence.accounts
    .flatMap(({ story, log, subagents }) => [{ ...log, records: log.records.slice(story.inherited) }, ...subagents])
    .flatMap(effectsOf)
    .filter(({ isCommand }) => isCommand);
  const runs = new Map<string, number>();
  for (const token of evidence.marks) runs.set(token, (runs.get(token) ?? 0) + 1);
  for (const { token, start, result, finished } of commands) {
    const count = runs.get(token) ?? 0;
    const saidNotRun = !start || result?.output.startsWith("Not run");
    demand(
      count <= (saidNotRun ? 0 : 1) && count >= Number(finished),
      `${token} ran ${count} times: ${result?.output}`,
    );
    if (start && result && start.epoch !== result.epoch)
      demand(result.status === "unknown", `${at(result)} is ${result.status}, though its node was lost`);
    runs.delete(token);
  }
  demand(runs.size === 0, `commands ran that no log has: ${[...runs.keys()]}`);
};

/** The only causes for which faults may fail a turn. */
const faultCodes = ["recovery_cap", "model_unavailable"];

export function checkTurns(records: readonly Event[], demand: Demand) {
  const bounds = records.filter((record) => record.type === "done" || ("kind" in record && record.kind === "prompt"));
  for (const [index, record] of bounds.entries())
    demand((record.type === "done") === (index % 2 === 1), `turns overlap at ${at(record)}`);
  demand(bounds.length % 2 === 0, `the last turn of ${records[0]?.sessionId} never ended`);
  for (const done of ofType(records, "done").filter(({ reason }) => reason === "failed")) {
    const cause = records[done.seq - 2];
    const verdict = ofType(records, "checked").findLast(({ turn }) => turn === done.turn);
    const causes = verdict?.passed === false ? [...faultCodes, "check"] : faultCodes;
    demand(cause?.type === "error" && causes.includes(cause.code), `${at(done)} failed: ${JSON.stringify(cause)}`);
  }
  const results = ofType(records, "tool_result");
  for (const use of ofType(records, "tool_use_start")) {
    const count = results.filter(({ callId }) => callId === use.callId).length;
    demand(count === 1, `the call at ${at(use)} has ${count} results`);
  }
}

/** Whichever nodes a turn has crossed, it completes only once its check has passed on the agent's last reply. */
function checkVerdicts({ story, log }: Account, demand: Demand) {
  if (!log.session.settings?.check) return;
  const records = log.records.slice(story.inherited);
  for (const done of ofType(records, "done").filter(({ reason }) => reason === "completed")) {
    const last = records.findLast(({ seq, type }) => seq < done.seq && ["checked", "assistant_message"].includes(type));
    demand(last?.type === "checked" && last.passed, `${at(done)} completed a turn whose check had not passed`);
  }
}

const everySessionGoesOn: Check = (evidence, demand) => {
  demand(evidence.refusals.length === 0, `the model refused: ${evidence.refusals}`);
  demand(evidence.crashes.length === 0, `processes ended by themselves: ${evidence.crashes}`);
  for (const { session, records } of allLogs(evidence)) {
    demand(session.state === "idle", `${session.id} never settled: ${JSON.stringify(session)}`);
    checkTurns(records, demand);
  }
  for (const { what, forMs } of evidence.stalls) demand(false, `a stall of ${forMs} ms: ${what}`);
  for (const account of evidence.accounts) checkVerdicts(account, demand);
  for (const { story } of evidence.accounts) {
    for (const { session } of ofType(story.watchers[0]?.events ?? [], "session_updated"))
      if (session?.state === "waiting") demand(session.waitingReason, `${story.id} waited without a reason`);
  }
};

const watchersMissNothing: Check = ({ accounts }, demand) => {
  for (const { story, log } of accounts) {
    for (const { after, events, failure } of story.watchers) {
      const seen = events.filter(({ seq }) => seq > 0);
      const breach = `a watcher of ${story.id} from ${after} to ${log.session.head} saw ${seen.map(({ seq }) => seq)}`;
      demand(!failure && isDeepStrictEqual(seen, log.records.slice(after)), `${breach} ${failure ?? ""}`);
    }
  }
};

function checkOwnDirectory({ story, stored, home }: Account, demand: Demand) {
  if (story.workspace.kind === "fixed") demand(stored.length === 0, `the fixed directory of ${story.id} was copied`);
  for (const line of story.ownLines) demand(home?.notes.includes(line), `${story.id} discarded "${line}"`);
}

const nothingCopiedUnasked: Check = ({ accounts, keyFoundIn }, demand) => {
  demand(keyFoundIn.length === 0, `the provider's key is in ${keyFoundIn}`);
  for (const account of accounts) checkOwnDirectory(account, demand);
};

const closedByDefault: Check = ({ trespasses }, demand) => {
  for (const { what, code, expected } of trespasses) demand(code === expected, `${what} was answered with ${code}`);
};

const guarantees = {
  "1 nothing lost or doubled": nothingLostOrDoubled,
  "2 one writer": oneWriter,
  "3 at most once": atMostOnce,
  "4 files match the log": filesMatchTheLog,
  "5 every session goes on": everySessionGoesOn,
  "6 watchers miss nothing": watchersMissNothing,
  "7 nothing copied unasked": nothingCopiedUnasked,
  "8 closed by default": closedByDefault,
};

/** How many things each guarantee's check looked at, and what it found wrong. */
export function judge(evidence: Evidence) {
  const checks: Record<string, number> = {};
  const breaches: string[] = [];
  for (const [name, check] of Object.entries(guarantees)) {
    check(evidence, (holds, breach) => {
      checks[name] = (checks[name] ?? 0) + 1;
      if (!holds) breaches.push(`${name}: ${breach}`);
    });
    if (!checks[name]) breaches.push(`${name}: the run gave it nothing to check`);
  }
  return { checks, breaches };
}
