import type { Session, ToolResult, ToolResult_Status, ToolUseStart } from "@baton/protocol";
import { type CallItem, keyArgument, verbOf } from "@baton/transcript";
import {
  Activity,
  Ban,
  Bot,
  Check,
  CircleHelp,
  CircleSlash,
  Clock,
  FilePen,
  FilePlus,
  FileSearch,
  FileText,
  FolderOpen,
  Globe,
  ListChecks,
  type LucideIcon,
  MessageCircleQuestion,
  Plug,
  Search,
  SquareTerminal,
  X,
} from "lucide-react";
import { type MarkProps, running } from "../ui/Mark.tsx";

const icons = new Map<string, LucideIcon>([
  ["bash", SquareTerminal],
  ["process", Activity],
  ["read_file", FileText],
  ["write_file", FilePlus],
  ["edit_file", FilePen],
  ["list_directory", FolderOpen],
  ["glob_files", FileSearch],
  ["search_files", Search],
  ["web_fetch", Globe],
  ["update_tasks", ListChecks],
  ["ask_user", MessageCircleQuestion],
  ["spawn_subagent", Bot],
  ["attempt", Bot],
]);

export function lookOf({ name, input, question, check }: CallItem): {
  icon: LucideIcon;
  verb: string;
  argument: string;
} {
  return {
    icon: icons.get(name) ?? Plug,
    verb: check ? "Check" : verbOf(name),
    argument: (question?.questions[0]?.text ?? keyArgument(input)).slice(0, 300),
  };
}

const outcomes: Record<ToolResult_Status, MarkProps> = {
  success: { icon: Check, label: "Succeeded", tone: "good" },
  error: { icon: X, label: "Failed", tone: "bad" },
  denied: { icon: Ban, label: "Denied", tone: "warn" },
  cancelled: { icon: CircleSlash, label: "Cancelled" },
  unknown: { icon: CircleHelp, label: "May have run", tone: "warn" },
};

/**
 * What the session does for a call: it runs it, it waits for a person or a node, or between turns it may have
 * commands in the background.
 */
export type CallActivity = "running" | "waiting" | "background" | "none";

function backgroundStatus(end: CallItem["backgroundEnd"], activity: CallActivity): MarkProps {
  if (end?.type === "node_changed") return { ...outcomes.cancelled, label: `Ended on ${end.from}` };
  if (end) return end.failed ? { ...outcomes.error, label: end.ending } : outcomes.success;
  return activity === "none"
    ? { icon: Activity, label: "Went to the background" }
    : { icon: Activity, label: "Still running" };
}

export function statusOf({ result, backgroundEnd }: CallItem, activity: CallActivity): MarkProps {
  if (result?.backgroundId) return backgroundStatus(backgroundEnd, activity);
  if (result) return outcomes[result.status] ?? { ...outcomes.cancelled, label: result.status };
  return activity === "running" ? running : { icon: Clock, label: "Waiting" };
}

/** It is the same for all calls that have ended, so that their rows are not drawn again as the session changes. */
export function activityOf(calls: readonly CallItem[], session?: Session): CallActivity {
  if (calls.some(({ result }) => !result)) return session?.state === "running" ? "running" : "waiting";
  const mayRun = session?.hasBackground || session?.state !== "idle";
  return mayRun && calls.some(({ result, backgroundEnd }) => result?.backgroundId && !backgroundEnd)
    ? "background"
    : "none";
}

/** What a call did to a file. A file written whole has no diff in the log, since its input already holds every line. */
export function patchOf({ name, input }: ToolUseStart, result?: ToolResult): string | undefined {
  if (result?.diff) return result.diff;
  if (name !== "write_file" || result?.status !== "success" || typeof input?.content !== "string") return undefined;
  const lines = input.content.match(/[^\n]*\n|[^\n]+/g) ?? [];
  return `@@ -0,0 +1,${lines.length} @@\n${lines.map((line) => `+${line}`).join("")}`;
}
