import { cp, stat } from "node:fs/promises";
import { join } from "node:path";
import { geminiChats, geminiDir, namesIn, readJson } from "@baton/executor/known-agents";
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

interface Call {
  id: string;
  name: string;
  args: Record<string, unknown>;
  status: string;
  result?: { functionResponse?: { response: { output?: string; error?: string } } }[];
}

/** A message, the file's header, or a change to earlier lines. */
interface Line {
  id?: string;
  type?: string;
  timestamp?: string;
  content?: Content;
  toolCalls?: Call[];
  sessionId?: string;
  $rewindTo?: string;
  $set?: { messages?: Line[] };
}

function callEntries({ id, name, args, status, result }: Call): Entry[] {
  const call: Entry =
    name === "run_shell_command" ? commandCall(id, args.command) : { kind: "call", id, name, input: args };
  const response = result?.[0]?.functionResponse?.response;
  if (!response) return [call];
  return [
    call,
    { kind: "result", id, output: String(response.output ?? response.error ?? ""), failed: status !== "success" },
  ];
}

function entriesOf({ type, content, timestamp, toolCalls = [] }: Line): Entry[] {
  if (type === "user") return promptIn(content, timestamp);
  return type === "gemini" ? [{ kind: "text", text: textOf(content) }, ...toolCalls.flatMap(callEntries)] : [];
}

/** A message is written again whenever it changes. */
async function read(file: string): Promise<Entry[]> {
  let messages = new Map<string | undefined, Line>();
  for await (const line of jsonLines<Line>(file)) {
    if (line.id) messages.set(line.id, line);
    if (line.$set?.messages) messages = new Map(line.$set.messages.map((message) => [message.id, message]));
    if (line.$rewindTo)
      messages = new Map([...messages].slice(0, Math.max([...messages.keys()].indexOf(line.$rewindTo), 0)));
  }
  return [...messages.values()].flatMap(entriesOf);
}

export async function geminiConversations(dir: string): Promise<Conversation[]> {
  const { projects } = await readJson<{ projects: Record<string, string> }>(
    join(geminiDir(thisMachine), "projects.json"),
  );
  const project = projects?.[dir];
  if (!project) return [];
  const chats = join(geminiDir(thisMachine), "tmp", project, "chats");
  const found: Conversation[] = [];
  for (const name of (await namesIn(chats)).filter((file) => /^session-.*\.jsonl$/.test(file))) {
    const file = join(chats, name);
    const id = (await firstLine<Line>(file, () => true))?.sessionId;
    if (!id) continue;
    found.push({
      id,
      updatedAtMs: (await stat(file)).mtimeMs,
      title: () => firstPrompt(file, entriesOf),
      async copyTo(stateDir): Promise<Entry[]> {
        await cp(file, join(stateDir, geminiChats, name), { dereference: true });
        return read(join(stateDir, geminiChats, name));
      },
    });
  }
  return found;
}
