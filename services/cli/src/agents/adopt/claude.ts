import { existsSync } from "node:fs";
import { cp, stat } from "node:fs/promises";
import { join } from "node:path";
import { claudeDir, claudeProject, namesIn } from "@baton/executor/known-agents";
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

type Block =
  | { type: "text"; text: string }
  | { type: "thinking"; thinking: string; text?: undefined }
  | { type: "tool_use"; id: string; name: string; input: Record<string, unknown>; text?: undefined }
  | { type: "tool_result"; tool_use_id: string; content: Content; is_error?: boolean; text?: undefined };

interface Line {
  type: string;
  uuid?: string;
  parentUuid?: string | null;
  /** What came before a compaction. */
  logicalParentUuid?: string;
  cwd?: string;
  timestamp?: string;
  isMeta?: boolean;
  isSidechain?: boolean;
  isCompactSummary?: boolean;
  message?: { id?: string; content: string | Block[] };
}

/** Claude Code cuts a longer folder name here, and adds a hash. */
const longestSlug = 200;

function entriesOf({ type, message, timestamp, isMeta, isSidechain, isCompactSummary }: Line): Entry[] {
  if ((type !== "user" && type !== "assistant") || !message || isMeta || isSidechain || isCompactSummary) return [];
  const blocks = Array.isArray(message.content) ? message.content : [];
  const entries = blocks.flatMap((block): Entry[] => {
    if (block.type === "text") return type === "assistant" ? [{ kind: "text", text: block.text }] : [];
    if (block.type === "thinking") return [{ kind: "thinking", text: block.thinking }];
    if (block.type === "tool_use") {
      return [block.name === "Bash" ? commandCall(block.id, block.input.command) : { ...block, kind: "call" }];
    }
    if (block.type !== "tool_result") return [];
    return [{ kind: "result", id: block.tool_use_id, output: textOf(block.content), failed: Boolean(block.is_error) }];
  });
  return type === "user" && entries.length === 0 ? promptIn(message.content, timestamp) : entries;
}

/** The file is a tree, which keeps what the user rewound. The conversation is the branch that ends last. */
async function read(file: string): Promise<Entry[]> {
  const nodes = new Map<string, { parent?: string; reply?: string; entries: Entry[] }>();
  let leaf: string | undefined;
  for await (const line of jsonLines<Line>(file)) {
    if (!line.uuid || line.isSidechain) continue;
    nodes.set(line.uuid, {
      parent: line.parentUuid ?? line.logicalParentUuid,
      reply: line.message?.id,
      entries: entriesOf(line),
    });
    if (line.message) leaf = line.uuid;
  }
  const branch = new Set<string | undefined>();
  for (let id = leaf; id && !branch.has(id); id = nodes.get(id)?.parent) branch.add(id).add(nodes.get(id)?.reply);
  // Parallel calls and their results hang beside the branch.
  return [...nodes].flatMap(([id, { reply, entries }]) =>
    branch.has(id) || (reply && branch.has(reply)) ? entries : entries.filter(({ kind }) => kind === "result"),
  );
}

async function copy(folder: string, id: string, stateDir: string): Promise<Entry[]> {
  const project = join(stateDir, "projects", claudeProject);
  await cp(join(folder, `${id}.jsonl`), join(project, `${id}.jsonl`), { dereference: true });
  // Its subagents and long outputs, and its task list.
  const parts = [
    [join(folder, id), join(project, id)],
    [join(claudeDir(thisMachine), "tasks", id), join(stateDir, "tasks", id)],
  ] as const;
  for (const [from, to] of parts) if (existsSync(from)) await cp(from, to, { recursive: true });
  return read(join(project, `${id}.jsonl`));
}

export async function claudeConversations(dir: string): Promise<Conversation[]> {
  const projects = join(claudeDir(thisMachine), "projects");
  const slug = dir
    .normalize("NFC")
    .replace(/[^a-zA-Z0-9]/g, "-")
    .slice(0, longestSlug);
  const found: Conversation[] = [];
  for (const project of (await namesIn(projects)).filter((name) => name.slice(0, longestSlug) === slug)) {
    const folder = join(projects, project);
    for (const name of (await namesIn(folder)).filter((file) => /^[0-9a-f-]{36}\.jsonl$/.test(file))) {
      const [file, id] = [join(folder, name), name.slice(0, 36)];
      // /a/b and /a-b share a folder.
      if ((await firstLine<Line>(file, ({ cwd }) => cwd))?.cwd?.normalize() !== dir.normalize()) continue;
      found.push({
        id,
        updatedAtMs: (await stat(file)).mtimeMs,
        title: () => firstPrompt(file, entriesOf),
        copyTo: (stateDir) => copy(folder, id, stateDir),
      });
    }
  }
  return found;
}
