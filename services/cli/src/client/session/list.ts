import { connect } from "@baton/client";
import { type CurrentCall, type ListRequest, type Match, type Session, safeLine, safeText } from "@baton/protocol";
import { findSessions } from "../output/listing.ts";
import { columns, type JsonFlag, note, paint, printJson, shortId } from "../output/output.ts";
import { ago, duration } from "../output/time.ts";

const screenful = 30;
export const originMarks = { local: "⌂", server: "☁", platform: "✉", schedule: "◷", trigger: "↯" } as const;

export function describeOrigin({ origin, platform, startedBy }: Session): string {
  return `${originMarks[origin] ?? "·"} ${platform || (startedBy ? `${origin} ${startedBy}` : origin)}`;
}

export function describeCall({ kind, summary, startedAtMs }: CurrentCall, maxChars: number): string {
  return `${safeLine(summary || kind, maxChars)} (${duration(Math.max(Date.now() - startedAtMs, 0))})`;
}

function describeMatch({ turn, text, marks }: Match): string {
  const edges = [0, ...marks.flatMap(({ start, end }) => [start, end])];
  const pieces = edges.map((from, index) => safeText(text.slice(from, edges[index + 1])));
  const line = pieces.map((piece, index) => (index % 2 === 1 ? paint("bold", piece) : piece)).join("");
  return `  ${paint("dim", `turn ${turn}:`)} ${line}`;
}

function printSessions(sessions: readonly Session[]): void {
  const hasCalls = sessions.some(({ currentCall }) => currentCall);
  const hasChecks = sessions.some(({ verdict }) => verdict);
  const hasOwners = sessions.some(({ owner, shares }) => shares.length > 0 || owner !== sessions[0]?.owner);
  const rows = sessions.map((session) => {
    const { id, state, node, updatedAtMs, pinned, folder, title, currentCall } = session;
    const name = `${pinned ? "★ " : ""}${folder && `[${folder}] `}${title || "(untitled)"}`;
    const call = hasCalls ? [currentCall ? describeCall(currentCall, 30) : "-"] : [];
    return [
      shortId(id),
      ...(hasOwners ? [session.owner] : []),
      state,
      ...(hasChecks ? [session.verdict ? (session.verdict.passed ? "passed" : "failed") : "-"] : []),
      describeOrigin(session),
      node || "-",
      ago(updatedAtMs),
      ...call,
      safeLine(name, 70),
    ];
  });
  const names = [
    "ID",
    ...(hasOwners ? ["OWNER"] : []),
    "STATE",
    ...(hasChecks ? ["CHECK"] : []),
    "ORIGIN",
    "NODE",
    "ACTIVE",
    ...(hasCalls ? ["CALL"] : []),
    "TITLE",
  ];
  const [header = "", ...lines] = columns([names, ...rows]);
  const entries = sessions.flatMap(({ match }, index) => [lines[index], ...(match ? [describeMatch(match)] : [])]);
  process.stdout.write(`${[paint("dim", header), ...entries].join("\n")}\n`);
}

export async function listSessions({
  json,
  limit,
  user,
  all,
  ...filter
}: JsonFlag & Partial<ListRequest> & { user?: string; all?: boolean }): Promise<void> {
  if (user || all) filter.owner = user || "*";
  const most = limit ?? (json ? undefined : screenful);
  const { sessions, hasMore, indexing } = await findSessions(connect(), filter, most);
  if (indexing) note("Some sessions are still being indexed, and may be missing here.");
  if (json) return printJson(sessions);
  if (sessions.length === 0) {
    return note(
      Object.keys(filter).length > 0 ? "No session matches." : "No sessions yet. Start one with `baton run`.",
    );
  }
  printSessions(sessions);
  if (hasMore) note("There are more. Narrow them with --search, or raise --limit.");
}
