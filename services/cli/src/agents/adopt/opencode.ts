import { spawn } from "node:child_process";
import { once } from "node:events";
import { open, readFile, rm } from "node:fs/promises";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { namesIn, opencodeDatabase, opencodeDir, requireProgram } from "@baton/executor/known-agents";
import { BatonError } from "@baton/protocol";
import { knownAgent, thisMachine } from "../known.ts";
import { type Conversation, commandCall, type Entry } from "./conversation.ts";

type Part =
  | { type: "text" | "reasoning"; text: string; synthetic?: boolean }
  | {
      type: "tool";
      tool: string;
      callID: string;
      state: { status: string; input?: Record<string, unknown>; output?: string; error?: string };
    };

interface Message {
  info: { role: string; time: { created: number } };
  parts: Part[];
}

function entriesOf({ info, parts }: Message): Entry[] {
  if (info.role === "user") {
    const prompt = parts.flatMap((part) => (part.type === "text" && !part.synthetic ? [part.text] : [])).join("\n");
    return prompt.trim() ? [{ kind: "prompt", text: prompt, atMs: info.time.created }] : [];
  }
  return parts.flatMap((part): Entry[] => {
    if (part.type === "text" || part.type === "reasoning")
      return [{ kind: part.type === "text" ? "text" : "thinking", text: part.text }];
    if (part.type !== "tool") return [];
    const { callID: id, tool: name, state } = part;
    const { input = {}, output = state.error } = state;
    const call: Entry = name === "bash" ? commandCall(id, input.command) : { kind: "call", id, name, input };
    return output === undefined ? [call] : [call, { kind: "result", id, output, failed: state.status === "error" }];
  });
}

/** Returns its output. It can cut a long one short on a pipe, so that goes to the descriptor `stdout`. */
async function opencode(
  args: string[],
  cwd: string,
  { stdout, env }: { stdout?: number; env?: object } = {},
): Promise<string> {
  const { command } = await requireProgram(knownAgent("opencode").program, thisMachine);
  const child = spawn(command, args, {
    cwd,
    env: { ...process.env, ...env },
    stdio: ["ignore", stdout ?? "pipe", "pipe"],
  });
  const [output, problem, [code]] = await Promise.all([
    child.stdout ? text(child.stdout) : "",
    child.stderr ? text(child.stderr) : "",
    once(child, "close"),
  ]);
  if (code === 0) return output;
  throw new BatonError("conflict", `\`opencode ${args[0]}\` failed: ${problem.trim().slice(-1000)}`);
}

/** The user's database holds every conversation, and logins too. So this one is exported into a new database. */
async function copy(id: string, dir: string, stateDir: string): Promise<Entry[]> {
  const path = join(stateDir, "export.json");
  const file = await open(path, "wx");
  await opencode(["export", id], dir, { stdout: file.fd }).finally(() => file.close());
  await opencode(["import", path], dir, { env: { OPENCODE_DB: join(stateDir, opencodeDatabase) } });
  const { messages } = JSON.parse(await readFile(path, "utf8")) as { messages: Message[] };
  await rm(path);
  return messages.flatMap(entriesOf);
}

export async function opencodeConversations(dir: string): Promise<Conversation[]> {
  if (!(await namesIn(opencodeDir(thisMachine))).some((name) => name.endsWith(".db"))) return [];
  const listed = await opencode(["session", "list", "--format", "json"], dir);
  const sessions = JSON.parse(listed.trim() || "[]") as {
    id: string;
    title: string;
    updated: number;
    directory: string;
  }[];
  return sessions
    .filter(({ directory }) => directory === dir)
    .map(({ id, title, updated }) => ({
      id,
      updatedAtMs: updated,
      title: async () => title,
      copyTo: (stateDir) => copy(id, dir, stateDir),
    }));
}
