import { counted, limits, type Verdict } from "@baton/protocol";

export interface Work {
  sessionId: string;
  task: string;
  /** The prompt of the last turn. */
  request: string;
  summary: string;
  check: string | undefined;
  verdict: Verdict | undefined;
  /** Submodules and nested repositories with work that the branch lacks. */
  leftOut: string[];
}

const [opening, closing] = ["<!-- baton -->", "<!-- /baton -->"];
const incomplete = "This branch lacks the work in these submodules or nested repositories:";

/** As a block of code, text can mention nobody, close no issue, and pass for no verdict. */
function verbatim(text: string): string {
  const { pullRequestPartChars: max } = limits.tasks;
  const shown = (text.length > max ? `${text.slice(0, max).toWellFormed()}…` : text).trim();
  const fence = "`".repeat(Math.max(2, ...Array.from(shown.matchAll(/`+/g), ([run]) => run.length)) + 1);
  return `${fence}text\n${shown}\n${fence}`;
}

function describeCheck({ check, verdict }: Work): string {
  if (!verdict) return check ? `Not run on this work:\n\n${verbatim(check)}` : "None was asked for.";
  const outcome = verdict.passed
    ? `**Passed** on try ${verdict.tries}`
    : `**Failed** ${counted(verdict.tries, "time")}`;
  return `${outcome}:\n\n${verbatim(verdict.command)}`;
}

/** A pull request's body. What people have written around Baton's part of `present` stays. */
export function describeWork(work: Work, present: string): string {
  const { task, request, summary, sessionId, leftOut } = work;
  const part = [
    opening,
    ...(leftOut.length > 0 ? ["### Incomplete", incomplete, verbatim(leftOut.join("\n"))] : []),
    ...["### Check", describeCheck(work), "### Task", verbatim(task)],
    ...(request === task ? [] : ["### Latest request", verbatim(request)]),
    ...(summary.trim() ? ["### The agent's summary", verbatim(summary)] : []),
    `From Baton session \`${sessionId}\`.`,
    closing,
  ].join("\n\n");
  const [from, to] = [present.indexOf(opening), present.lastIndexOf(closing)];
  if (from < 0 || to < from) return [present, part].filter(Boolean).join("\n\n");
  return present.slice(0, from) + part + present.slice(to + closing.length);
}
