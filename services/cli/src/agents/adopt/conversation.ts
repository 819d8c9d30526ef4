import { createReadStream } from "node:fs";
import { createInterface } from "node:readline";

/** One thing that happened in a conversation. */
export type Entry =
  | { kind: "prompt"; text: string; atMs: number }
  | { kind: "text" | "thinking"; text: string }
  | { kind: "call"; id: string; name: string; input: Record<string, unknown> }
  | { kind: "result"; id: string; output: string; failed: boolean };

/** A conversation that an agent has had on this machine, outside Baton. */
export interface Conversation {
  id: string;
  updatedAtMs: number;
  title(): Promise<string>;
  /** Copies it alone into an empty state directory, and reads the copy, since the original may still grow. */
  copyTo(stateDir: string): Promise<Entry[]>;
}

/** Finds one agent's conversations in a directory. */
export type Finder = (dir: string) => Promise<Conversation[]>;

/** A line that doesn't parse is skipped: the last may be half written. */
export async function* jsonLines<Line>(file: string): AsyncGenerator<Line> {
  const input = createReadStream(file);
  try {
    for await (const text of createInterface({ input, crlfDelay: Number.POSITIVE_INFINITY })) {
      let line: Line | null = null;
      try {
        line = JSON.parse(text.trim());
      } catch {}
      if (line && typeof line === "object") yield line;
    }
  } finally {
    input.destroy();
  }
}

export async function firstLine<Line>(file: string, matches: (line: Line) => unknown): Promise<Line | undefined> {
  for await (const line of jsonLines<Line>(file)) if (matches(line)) return line;
  return undefined;
}

export async function firstPrompt<Line>(file: string, entriesOf: (line: Line) => Entry[]): Promise<string> {
  for await (const line of jsonLines<Line>(file)) {
    for (const entry of entriesOf(line)) if (entry.kind === "prompt") return entry.text;
  }
  return "";
}

export type Content = string | { text?: string }[] | undefined;

export function textOf(content: Content): string {
  return typeof content === "string" ? content : (content ?? []).flatMap(({ text }) => text ?? []).join("\n");
}

/** Agents tell their models of the machine in messages that look like the user's, each inside a tag. */
const injected = /^\s*(<(?=[a-z]+[_-])[\w-]+[ >].*<\/[\w-]+>\s*$|# AGENTS\.md instructions|\[Request interrupted)/s;

/** The user's own part of a message, if it has one. */
export function promptIn(content: Content, timestamp = ""): Entry[] {
  const parts = typeof content === "string" ? [{ text: content }] : (content ?? []);
  const text = textOf(parts.filter((part) => !injected.test(part.text ?? "")));
  return text.trim() ? [{ kind: "prompt", text, atMs: Date.parse(timestamp) || Date.now() }] : [];
}

/** A shell command takes the name of Baton's own tool, so that every client shows it as one. */
export function commandCall(id: string, command: unknown): Entry {
  return { kind: "call", id, name: "bash", input: { command: String(command) } };
}
