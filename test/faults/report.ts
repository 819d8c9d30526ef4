import type { Event } from "@baton/protocol";
import { logsOf, type Outcome } from "./evidence.ts";
import { judge } from "./guarantees.ts";

function workOf(record: Event) {
  if (record.type === "done") return [`turns ${record.reason}`];
  if (record.type === "tool_use_start" && record.agent) return ["outside calls"];
  if (record.type === "tool_result") return [`results ${record.status}`];
  if (record.type === "node_changed") return [`node ${record.reason}`];
  if (record.type === "checked") return [record.passed ? "checks passed" : "checks failed"];
  if (record.type === "error") return [`errors ${record.code}`];
  return ["subagent_started", "approval_requested", "checkpoint", "compacted", "rewound"].includes(record.type)
    ? [record.type]
    : [];
}

function tally(names: readonly string[]) {
  const counts: Record<string, number> = {};
  for (const name of names.toSorted()) counts[name] = (counts[name] ?? 0) + 1;
  return counts;
}

/** The counts of some runs, and all that is wrong with them. Too little work is wrong too. */
export function reportOn(outcomes: readonly Outcome[]) {
  const verdicts = outcomes.map(({ evidence }) => judge(evidence));
  const faults = outcomes.flatMap((outcome) => outcome.faults);
  const outages = outcomes.reduce((sum, outcome) => sum + outcome.outages, 0);
  const logs = outcomes.flatMap(({ evidence }) => evidence.accounts.flatMap(logsOf));
  const records = logs.flatMap((log) => log.records);
  const work: Record<string, number> = {
    sessions: logs.length,
    "large workspaces": outcomes.flatMap(({ evidence }) => evidence.accounts).filter(({ story }) => story.bulk).length,
    records: records.length,
    "commands run": outcomes.flatMap(({ evidence }) => evidence.marks).length,
    "stale appends": outcomes.flatMap(({ evidence }) => evidence.staleWrites).length,
    ...tally(records.flatMap(workOf)),
  };
  const least = {
    "turns completed": outages / 4,
    "commands run": outages,
    "outside calls": 1,
    "node failover": 1,
    "stale appends": 1,
  };
  const idleness = Object.entries(least)
    .filter(([name, count]) => (work[name] ?? 0) < count)
    .map(([name, count]) => `too little work: ${work[name] ?? 0} ${name}, of at least ${count}`);
  const checks: Record<string, number> = {};
  for (const [name, count] of verdicts.flatMap((verdict) => Object.entries(verdict.checks)))
    checks[name] = (checks[name] ?? 0) + count;
  return {
    counts: {
      faults: { all: faults.length, ...tally(faults) },
      actions: tally(outcomes.flatMap(({ actions }) => actions)),
      work,
      checks,
    },
    breaches: [...verdicts.flatMap(({ breaches }) => breaches), ...idleness],
  };
}
