import { resolve } from "node:path";
import type { SessionUpdate, ToolCallContent, ToolKind } from "@agentclientprotocol/sdk";
import { type Event, type EventOf, limits, type Session, safeLine } from "@baton/protocol";
import { describeStatusEvent, keyArgument, verbOf } from "@baton/transcript";

const kinds = new Map<string, ToolKind>([
  ["bash", "execute"],
  ["process", "execute"],
  ["read_file", "read"],
  ["list_directory", "read"],
  ["write_file", "edit"],
  ["edit_file", "edit"],
  ["glob_files", "search"],
  ["search_files", "search"],
  ["web_fetch", "fetch"],
  ["update_tasks", "think"],
]);

/** Editors render text as Markdown. The fence is longer than any in the text, so output stays text. */
export function fenced(text: string, language = ""): ToolCallContent {
  const longest = (text.match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length), 2);
  const fence = "`".repeat(longest + 1);
  return { type: "content", content: { type: "text", text: `${fence}${language}\n${text.trimEnd()}\n${fence}` } };
}

/** One ACP diff for each hunk of a unified diff of one file. */
function hunksOf(diff: string, path: string): ToolCallContent[] {
  const [, ...hunks] = diff.split(/^@@.*\n/m);
  return hunks.map((hunk) => {
    const lines = hunk.split("\n");
    const side = (sign: string): string =>
      lines.flatMap((line) => (line[0] === " " || line[0] === sign ? [`${line.slice(1)}\n`] : [])).join("");
    return { type: "diff", path, oldText: side("-") || null, newText: side("+") };
  });
}

export function chunk(kind: "user_message" | "agent_message" | "agent_thought", text: string): SessionUpdate[] {
  return text ? [{ sessionUpdate: `${kind}_chunk`, content: { type: "text", text } }] : [];
}

/** Turns one session's events, in order, into what an editor shows. */
export class Updates {
  readonly #cwd: string;
  readonly #showsNotices: boolean;
  readonly #calls = new Map<string, { path?: string; output: string }>();
  /** How much of the reply being written the editor has. */
  #streamed = { text: 0, thinking: 0 };
  #session?: Session;

  constructor(cwd: string, showsNotices: boolean) {
    this.#cwd = cwd;
    this.#showsNotices = showsNotices;
  }

  of(event: Event): SessionUpdate[] {
    if (event.seq === 0) return this.#ofLive(event);
    const { text, thinking } = this.#streamed;
    this.#streamed = { text: 0, thinking: 0 };
    if (event.type === "assistant_message") {
      return [
        ...chunk("agent_thought", event.thinking.slice(thinking)),
        ...chunk("agent_message", event.text.slice(text)),
      ];
    }
    // ACP can't take text back.
    return [...(text > 0 ? this.aside("That part of a reply is withdrawn.") : []), ...this.#ofRecord(event)];
  }

  /** Something that Baton says, as against the agent. */
  aside(text: string): SessionUpdate[] {
    if (!text) return [];
    if (this.#showsNotices) return [{ sessionUpdate: "notice", severity: "warning", title: text }];
    return chunk("agent_message", `\n\n${text.replace(/^/gm, "> ")}\n\n`);
  }

  #ofLive(event: Event): SessionUpdate[] {
    switch (event.type) {
      case "text_delta":
        this.#streamed.text += event.text.length;
        return chunk("agent_message", event.text);
      case "thinking":
        this.#streamed.thinking += event.text.length;
        return chunk("agent_thought", event.text);
      case "tool_output": {
        const call = this.#calls.get(event.callId);
        if (!call) return [];
        call.output = (call.output + event.text).slice(-limits.shownOutputChars);
        return [{ sessionUpdate: "tool_call_update", toolCallId: event.callId, content: [fenced(call.output)] }];
      }
      case "session_updated":
        return event.session ? this.#ofSession(event.session) : [];
      default:
        return [];
    }
  }

  #ofSession(session: Session): SessionUpdate[] {
    const before = this.#session ?? session;
    const { title, settings, state, waitingReason } = session;
    const updates: SessionUpdate[] = [];
    if (title !== before.title) updates.push({ sessionUpdate: "session_info_update", title });
    if (settings && settings.permissions !== before.settings?.permissions) {
      updates.push({ sessionUpdate: "current_mode_update", currentModeId: settings.permissions });
    }
    if (state === "waiting" && waitingReason && waitingReason !== this.#session?.waitingReason) {
      updates.push(...this.aside(`Waiting: ${waitingReason}`));
    }
    this.#session = session;
    return updates;
  }

  #ofRecord(event: Event): SessionUpdate[] {
    switch (event.type) {
      case "user_message":
        return chunk("user_message", [event.text, ...event.attachments.map(({ name }) => `[${name}]`)].join(" "));
      case "tool_use_start":
        return [this.#ofCall(event)];
      case "call_started":
        return [{ sessionUpdate: "tool_call_update", toolCallId: event.callId, status: "in_progress" }];
      case "tool_result":
        return [this.#ofResult(event)];
      case "tasks_updated": {
        const entries = event.tasks.map(({ text, status }) => ({
          content: text,
          priority: "medium" as const,
          status: status === "done" ? ("completed" as const) : status,
        }));
        return [{ sessionUpdate: "plan", entries }];
      }
      case "node_changed":
        return event.reason === "placed" ? [] : this.aside(describeStatusEvent(event));
      case "checkpoint":
        return this.aside(event.problem);
      case "retry":
      case "compacted":
      case "checked":
      case "pushed":
      case "notice":
      case "error":
        return this.aside(describeStatusEvent(event));
      default:
        return [];
    }
  }

  #ofCall({ callId, name, input }: EventOf<"tool_use_start">): SessionUpdate {
    const path = typeof input?.path === "string" ? resolve(this.#cwd, input.path) : undefined;
    this.#calls.set(callId, { path, output: "" });
    return {
      sessionUpdate: "tool_call",
      toolCallId: callId,
      title: safeLine(`${verbOf(name)} ${keyArgument(input)}`.trim(), 200),
      kind: kinds.get(name) ?? "other",
      status: "pending",
      rawInput: input,
      locations: path ? [{ path }] : [],
    };
  }

  #ofResult({ callId, status, output, diff }: EventOf<"tool_result">): SessionUpdate {
    const path = this.#calls.get(callId)?.path;
    this.#calls.delete(callId);
    return {
      sessionUpdate: "tool_call_update",
      toolCallId: callId,
      status: status === "success" ? "completed" : "failed",
      content: diff && path ? hunksOf(diff, path) : [diff ? fenced(diff, "diff") : fenced(output)],
    };
  }
}
