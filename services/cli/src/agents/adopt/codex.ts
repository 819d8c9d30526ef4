import { existsSync } from "node:fs";
import { cp, readdir, stat } from "node:fs/promises";
import { join } from "node:path";
import { codexDir } from "@baton/executor/known-agents";
import { thisMachine } from "../known.ts";
import {
  type Content,
  type Conversation,
  commandCall,
  type Entry,
  firstLine,
  firstPrompt,
  jsonLines,
  promptIn,
  textOf,
} from "./conversation.ts";

type Item =
  | { type: "message"; role: string; content: Content }
  | { type: "reasoning"; summary: Content }
  | { type: "function_call"; call_id: string; name: string; arguments: string }
  | { type: "custom_tool_call"; call_id: string; name: string; input: string }
  | { type: "function_call_output" | "custom_tool_call_output"; call_id: string; output: Content };

type Line = { timestamp: string } & (
  | { type: "session_meta"; payload: { id: string; cwd: string; source: string | object } }
  | { type: "response_item"; payload: Item }
  | { type: "event_msg"; payload: { type: string; num_turns?: number } }
);

function callOf({ call_id: id, name, arguments: json }: Extract<Item, { type: "function_call" }>): Entry {
  try {
    const input = { ...JSON.parse(json) };
    return name === "exec_command" ? commandCall(id, input.cmd) : { kind: "call", id, name, input };
  } catch {
    return { kind: "call", id, name, input: { input: json } };
  }
}

function entriesOf(line: Line): Entry[] {
  if (line.type !== "response_item") return [];
  const item = line.payload;
  switch (item.type) {
    case "message":
      if (item.role === "assistant") return [{ kind: "text", text: textOf(item.content) }];
      return item.role === "user" ? promptIn(item.content, line.timestamp) : [];
    case "reasoning":
      return [{ kind: "thinking", text: textOf(item.summary) }];
    case "function_call":
      return [callOf(item)];
    case "custom_tool_call":
      return [{ kind: "call", id: item.call_id, name: item.name, input: { input: item.input } }];
    case "function_call_output":
    case "custom_tool_call_output":
      return [{ kind: "result", id: item.call_id, output: textOf(item.output), failed: false }];
    default:
      return [];
  }
}

async function read(file: string): Promise<Entry[]> {
  const entries: Entry[] = [];
  for await (const line of jsonLines<Line>(file)) {
    entries.push(...entriesOf(line));
    if (line.type !== "event_msg" || line.payload.type !== "thread_rolled_back") continue;
    for (let turns = line.payload.num_turns ?? 0; turns > 0; turns--) {
      entries.length = Math.max(
        entries.findLastIndex(({ kind }) => kind === "prompt"),
        0,
      );
    }
  }
  return entries;
}

export async function codexConversations(dir: string): Promise<Conversation[]> {
  const sessions = join(codexDir(thisMachine), "sessions");
  const paths = existsSync(sessions) ? await readdir(sessions, { recursive: true }) : [];
  const found: Conversation[] = [];
  for (const path of paths.filter((name) => /rollout-.*\.jsonl$/.test(name))) {
    const file = join(sessions, path);
    const meta = await firstLine<Line>(file, () => true);
    // A subagent's source is an object that names its parent.
    if (meta?.type !== "session_meta" || meta.payload.cwd !== dir || typeof meta.payload.source === "object") continue;
    found.push({
      id: meta.payload.id,
      updatedAtMs: (await stat(file)).mtimeMs,
      title: () => firstPrompt(file, entriesOf),
      async copyTo(stateDir): Promise<Entry[]> {
        await cp(file, join(stateDir, "sessions", path), { dereference: true });
        return read(join(stateDir, "sessions", path));
      },
    });
  }
  return found;
}
