import { arch, type } from "node:os";
import { type Conversation, newCallId, notice } from "@baton/agent";
import type { Context_Subject, EventBody } from "@baton/protocol";
import type { Random } from "@baton/runtime";
import type { Knowledge } from "@baton/tools";
import { type BringBackReport, describeMerge, type LeftBehind } from "@baton/workspace";

const system = `${type()} ${arch()}`;

function context(subject: Context_Subject, text: string, durationMs = 0): EventBody {
  return { type: "context", subject, text, durationMs };
}

/** What the model has not been told yet of its machine and project. Telling only changes keeps the prefix stable. */
export function briefing(
  { history }: Conversation,
  facts: { node: string; root: string; project: Knowledge; nowMs: number },
): EventBody[] {
  const today = new Date(facts.nowMs).toLocaleDateString("en-CA");
  const machine = `You are on the node ${facts.node} (${system}). The workspace root is ${facts.root}. Today is ${today}.`;
  const { text: project, user, repository } = facts.project;
  const textOf = (subject: Context_Subject, text: string, ifGone: string): [Context_Subject, string] => [
    subject,
    text || (history.standing.has(subject) ? ifGone : ""),
  ];
  const current: [Context_Subject, string][] = [
    ["machine", machine],
    // The user's own instructions go on applying on a machine that doesn't have them.
    user === undefined ? ["user", ""] : textOf("user", user, "The user has no instructions of their own any more."),
    textOf("project", project, "The project has no instructions or skills any more."),
    textOf("repository", repository, "The workspace is not in a git repository now."),
  ];
  const told = current
    .filter(([subject, text]) => text && history.standing.get(subject)?.text !== text)
    .map(([subject, text]) => context(subject, text));
  // The user hears of a file's problem when the model does, and so not again at every turn.
  const problems = history.standing.get("project")?.text === project ? [] : facts.project.problems;
  return [...problems.map(({ code, message }) => notice(code, message)), ...told];
}

export const shellUse = context(
  "shell",
  "The user has worked in a shell in this workspace, and may have changed files. Read a file again before you rely on it.",
);

export function describeLeftBehind({ paths, more }: LeftBehind): string {
  const listed = paths.join(", ") + (more > 0 ? ` and ${more} more` : "");
  return `If the session changes node, these stay behind: ${listed}. To take one along, list it under \`carry\` in .baton/workspace.yaml.`;
}

/** Tells the model of a change of node. */
export function arrival(restoreMs: number): EventBody {
  const text =
    "This workspace was copied here from another machine, as of its last checkpoint. " +
    "What git ignores (such as installed packages and build output), anything outside the workspace, and all " +
    "background processes stayed behind.";
  return context("arrival", text, restoreMs);
}

/** Has the workspace's `setup` command run as a call like any other. */
export function setupCall(command: string | undefined, random: Random): EventBody[] {
  if (!command) return [];
  const input = { command, timeout_seconds: 600 };
  return [
    { type: "tool_use_start", callId: newCallId(random), name: "bash", input, problem: "", opaque: "", setup: true },
  ];
}

/** Tells the user and the agent how the session's files were merged into the user's own directory. */
export function homecoming(root: string, merge: BringBackReport, restoreMs: number): EventBody[] {
  const outcome = [`The files were merged into ${root}.`, ...describeMerge(merge)].join("\n");
  const text =
    "You now work in the user's own directory, which may hold edits and commits of theirs. Its checked-out branch is " +
    "the user's, and need not be the one that you were on: check it before you commit. Background processes stayed " +
    `behind. The user was told this, where "you" is the user and "the agent" is you:\n\n${outcome}`;
  return [notice("merged", outcome), context("arrival", text, restoreMs)];
}
