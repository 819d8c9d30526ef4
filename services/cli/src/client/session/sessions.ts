import { connect } from "@baton/client";
import {
  archiveText,
  describeUsage,
  eventToJson,
  type Session,
  safeJson,
  safeLine,
  type Update,
} from "@baton/protocol";
import { describeVerdict } from "@baton/transcript";
import { describeLabels, type JsonFlag, print, printFacts, printJson, shortId } from "../output/output.ts";
import { ago } from "../output/time.ts";
import { describeCall, describeOrigin } from "./list.ts";

function describeWorkspace({ workspace }: Session): string {
  if (!workspace) return "";
  const { kind, node, dir, inPlace, repo } = workspace;
  if (repo) return `a clone of ${repo.url}${repo.ref && `#${repo.ref}`}, for the branch ${repo.branch}`;
  if (kind === "scratch") return dir ? `scratch, sent from ${dir}` : kind;
  if (kind === "shared") return "its parent's";
  return `${kind}, ${inPlace ? "" : "a copy of "}${dir} on ${node}`;
}

export async function showSession(sessionId: string, { json }: JsonFlag): Promise<void> {
  const client = connect();
  const { sessions } = client.api;
  const [session, { nodes, reason }] = await Promise.all([
    sessions.get({ sessionId }),
    sessions.explain({ sessionId }),
  ]);
  const comparison = session.attempts.length > 0 ? await import("./attempts.ts") : undefined;
  const attempts = (await comparison?.compareAttempts(client, session)) ?? [];
  if (json) return printJson({ ...session, attempts, failover: { nodes, reason } });
  const { id, state, waitingReason, lastDone, settings, placement, usage, queue, queueHeld } = session;
  const detail = waitingReason || (lastDone && `last turn: ${lastDone}`);
  printFacts({
    Session: id,
    Title: session.title,
    State: detail ? `${state} (${detail})` : state,
    Call: session.currentCall && describeCall(session.currentCall, 100),
    Origin: describeOrigin(session),
    Node: session.node,
    Requires: [placement?.node && `node ${placement.node}`, describeLabels(placement?.labels ?? {})]
      .filter(Boolean)
      .join(", "),
    Workspace: describeWorkspace(session),
    Check:
      settings?.check &&
      `${safeLine(settings.check, 100)} (${session.verdict ? describeVerdict(session.verdict) : "not run"})`,
    "Pull request":
      session.pullRequest && (session.pullRequest.url || `none, but ${session.pullRequest.branch} is pushed`),
    Failover:
      nodes.length > 0 ? `could continue on ${nodes.join(", ")}` : `none: ${reason || "there is no other node"}`,
    Agent: settings?.agent,
    Model: settings?.model,
    Effort: settings?.effort,
    Fallback: settings?.fallback.join(", "),
    Permissions: settings && [settings.permissions, ...settings.allow].join(", "),
    Denied: settings?.deny.join(", "),
    "Busy mode": session.busyMode,
    Folder: session.folder,
    Owner: (session.owner !== "admin" || session.shares.length > 0) && session.owner,
    "Shared with": session.shares
      .map(({ user, write }) => `${user === "*" ? "everyone" : user}${write ? " (write)" : ""}`)
      .join(", "),
    Pinned: session.pinned && "yes",
    Parent: session.parentId,
    "Attempt of": session.attemptOf,
    Turns: session.turn,
    Usage: usage && describeUsage(usage),
    Active: ago(session.updatedAtMs),
  });
  comparison?.printAttempts(attempts);
  for (const { kind, summary, questions } of session.pending) {
    const asked = kind === "approval" ? summary : questions.map(({ text }) => text).join("\n");
    const reply = kind === "approval" ? "/approve (or /deny)" : "/answer ANSWER";
    print(`\nWaits for you:\n${asked.replace(/^/gm, "  ")}\nReply with: baton send ${shortId(id)} ${reply}`);
  }
  if (queue.length > 0) print(`\nQueue${queueHeld ? " (held until /queue resume)" : ""}:`);
  for (const [index, { text }] of queue.entries()) print(`  ${index + 1}. ${safeLine(text, 100)}`);
}

export async function updateSession(id: string, value: Partial<Update>, outcome: string): Promise<void> {
  await connect().act(id, { $case: "update", value });
  print(outcome);
}

export async function deleteSession(sessionId: string, { yes }: { yes?: boolean }): Promise<void> {
  const { sessions } = connect().api;
  const { id, title } = await sessions.get({ sessionId });
  const { confirm } = await import("../turn/ask.ts");
  await confirm(`This deletes "${title || id}" for good, with its log, stored files and snapshots.`, yes);
  await sessions.delete({ sessionId: id });
  print(`Deleted ${id}.`);
}

export async function exportSession(id: string, { format }: { format: "json" | "markdown" }): Promise<void> {
  const archive = await connect().archive(id);
  if (format === "markdown") return print((await import("../turn/markdown.ts")).archiveMarkdown(archive));
  const records = archive.records.map((record) => safeJson(eventToJson(record)));
  process.stdout.write(archiveText(archive.session, records));
}
