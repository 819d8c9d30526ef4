import { type EventOf, type Session, safeLine, type Verdict } from "@baton/protocol";
import { describeTarget } from "./rewind.ts";

/** The events that clients show as a status line between messages. */
export type StatusEvent = EventOf<
  | "node_changed"
  | "background_ended"
  | "retry"
  | "compacted"
  | "rewound"
  | "notice"
  | "error"
  | "done"
  | "cloned"
  | "checked"
  | "pushed"
>;

const endings = {
  completed: "",
  stopped: "Stopped.",
  max_rounds: "The turn reached its round limit. /continue goes on.",
  circuit_breaker: "The turn ended because its tool calls kept failing. /continue goes on.",
  failed: "The turn failed.",
} as const;

export function describeVerdict({ passed, tries }: Verdict): string {
  return `${passed ? "passed" : "failed"}${tries > 1 ? ` on try ${tries}` : ""}`;
}

export function describeAttempt({
  won,
  session: { state, lastDone, verdict },
}: {
  won: boolean;
  session: Session;
}): string {
  if (won) return "won";
  if (state !== "idle") return state.replace("_", " ");
  return verdict && lastDone !== "stopped"
    ? `check ${describeVerdict(verdict)}`
    : (lastDone ?? state).replace("_", " ");
}

/** Empty when there is nothing to say. */
export function describeStatusEvent(event: StatusEvent): string {
  switch (event.type) {
    case "node_changed":
      if (event.reason === "placed") return `Running on ${event.node}.`;
      if (event.reason === "moved") return `Moved to ${event.node}.`;
      if (event.reason === "drained") return `Continued on ${event.node}: ${event.from} handed it over.`;
      return `Continued on ${event.node}: ${event.from === event.node ? "it restarted" : `${event.from} was lost`}.`;
    case "background_ended":
      return `${event.failed ? "Failed" : "Finished"} in the background: ${safeLine(event.command, 80)} (${event.ending}).`;
    case "retry":
      return `${event.message} Trying again in ${Math.ceil(event.delayMs / 1000)} s.`;
    case "compacted":
      return "Earlier messages were summarised to free context.";
    case "rewound":
      return event.undo ? "The last rewind was undone." : `Rewound ${describeTarget(event)}.`;
    case "cloned":
      return `Cloned ${event.url} at ${event.commit?.slice(0, 7)}, on the new branch ${event.branch}.`;
    case "checked":
      return `The check ${describeVerdict(event)}.`;
    case "pushed":
      if (!event.url) return `Pushed ${event.branch}. Baton opens pull requests only on GitHub, Gitea and Forgejo.`;
      if (event.closed)
        return `Pushed ${event.branch}, but ${event.url} is merged or closed. Fork the session to open another.`;
      return `Pushed ${event.branch}. Pull request: ${event.url}`;
    case "done":
      return endings[event.reason] ?? "The turn ended for a reason that only a later Baton knows.";
    default:
      return event.message;
  }
}

const verbs = new Map([
  ["bash", "Run"],
  ["process", "Process"],
  ["read_file", "Read"],
  ["write_file", "Write"],
  ["edit_file", "Edit"],
  ["delete_file", "Delete"],
  ["move_file", "Move"],
  ["list_directory", "List"],
  ["glob_files", "Find"],
  ["search_files", "Search"],
  ["web_fetch", "Fetch"],
  ["update_tasks", "Update tasks"],
  ["ask_user", "Ask"],
  ["spawn_subagent", "Subagent"],
  ["attempt", "Attempt"],
]);

/** What a call's row begins with. */
export function verbOf(tool: string): string {
  return verbs.get(tool) ?? tool;
}

/** Whether an approval's summary is a heading followed by the lines of a diff. */
export function showsDiff(summary: string): boolean {
  return /^(Edit|Write|Replace) /.test(summary);
}

/** The argument that says most about a call. */
export function keyArgument(input: Record<string, unknown> = {}): string {
  const value =
    input.command ??
    input.pattern ??
    input.path ??
    input.file_path ??
    input.url ??
    input.prompt ??
    Object.values(input)[0];
  return typeof value === "string" ? value : "";
}
