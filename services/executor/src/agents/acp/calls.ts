import type { ContentBlock, ToolCallUpdate } from "@agentclientprotocol/sdk/unstable";
import { limits } from "@baton/protocol";
import type { Access, OutsideTools } from "@baton/tools";

/** All that an agent has said of one call. */
export type Reported = Omit<ToolCallUpdate, "toolCallId">;

/** A call in Baton's terms, so that rules and clients treat it like one of Baton's own. */
export interface Described {
  name: string;
  input: Record<string, unknown>;
  access: Access;
  hasSideEffects: boolean;
}

type Input = Record<string, unknown>;

const isBlank = (value: unknown): boolean =>
  value === undefined || value === null || (typeof value === "object" && Object.keys(value).length === 0);

/** An update replaces the fields that it has. Agents send empty ones for those that they don't repeat. */
export function merge(earlier: Reported, update: Reported): Reported {
  const merged = { ...earlier, ...Object.fromEntries(Object.entries(update).filter(([, value]) => !isBlank(value))) };
  // opencode shows a new file's diff only when it asks.
  const diffs = diffsIn(merged).length > 0 ? [] : (earlier.content ?? []).filter(({ type }) => type === "diff");
  return diffs.length > 0 ? { ...merged, content: [...diffs, ...(merged.content ?? [])] } : merged;
}

const textIn = (input: Input, ...keys: string[]): string | undefined =>
  keys.map((key) => input[key]).find((value): value is string => typeof value === "string" && value !== "");

const quoted = (word: string): string => (/^[\w@%+:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

function commandIn(input: Input): string | undefined {
  if (!Array.isArray(input.command)) return textIn(input, "command", "cmd");
  const words = input.command.map(String);
  const [shell = "", flag = "", script] = words;
  const isWrapped = words.length === 3 && /^(\/usr)?(\/bin\/)?(ba|z)?sh$/.test(shell) && /^-l?c$/.test(flag);
  return isWrapped ? script : words.map(quoted).join(" ");
}

function diffsIn({ content }: Reported): { path: string; oldText?: string | null; newText: string }[] {
  return content?.filter((part) => part.type === "diff") ?? [];
}

function pathsIn(call: Reported, input: Input): string[] {
  const named = ["file_path", "filePath", "path", "notebook_path", "source", "destination"];
  const listed = [...(call.locations ?? []), ...diffsIn(call)].map(({ path }) => path);
  return [...new Set([...named.flatMap((key) => textIn(input, key) ?? []), ...listed])];
}

function nestsWithin(value: unknown, depth: number): boolean {
  if (typeof value !== "object" || value === null) return true;
  return depth > 0 && Object.values(value).every((child) => nestsWithin(child, depth - 1));
}

function inputOf({ rawInput }: Reported): Input {
  if (isBlank(rawInput)) return {};
  return typeof rawInput === "object" && !Array.isArray(rawInput) ? (rawInput as Input) : { input: rawInput };
}

/** What the log can't hold is left out. */
function loggable(input: Input): Input {
  const fits =
    nestsWithin(input, limits.maxToolInputDepth) && JSON.stringify(input).length <= limits.agent.maxInputChars;
  return fits ? input : {};
}

/** A name that providers accept, since the built-in agent may take the conversation over. */
function nameOf({ name, title }: Reported): string {
  return (name || title || "").match(/[\w-]+/)?.[0].slice(0, 64) ?? "tool";
}

export function describeCall(call: Reported, tools: Pick<OutsideTools, "show">): Described {
  const raw = inputOf(call);
  const title = call.title ?? "";
  const paths = pathsIn(call, raw);
  const path = paths[0] === undefined ? undefined : tools.show(paths[0]);
  const touching = (kind: "read" | "write"): Access => (path ? { kind, paths } : { kind: "unstated" });
  /** Clients show the first field of the input. */
  const described = (name: string, key: Input, access: Access, hasSideEffects: boolean): Described => {
    const lead = Object.values(key)[0] === undefined ? { title } : key;
    return { name, input: { ...lead, ...loggable(raw), ...lead }, access, hasSideEffects };
  };
  switch (call.kind) {
    case "execute": {
      // A title may be shortened, so no rule is matched against it. An empty command meets only a rule for all.
      const command = commandIn(raw);
      return described("bash", { command }, { kind: "command", command: command ?? "" }, true);
    }
    case "read":
      return described("read_file", { path }, touching("read"), false);
    case "search": {
      const pattern = textIn(raw, "pattern", "query");
      return described("search_files", { pattern }, { kind: "read", paths: path ? paths : ["."] }, false);
    }
    case "edit": {
      const isWhole = typeof raw.content === "string" || diffsIn(call)[0]?.oldText === null;
      return described(isWhole ? "write_file" : "edit_file", { path }, touching("write"), true);
    }
    case "delete":
    case "move":
      return described(`${call.kind}_file`, { path }, touching("write"), true);
    case "fetch": {
      const url = textIn(raw, "url");
      if (!url || !URL.canParse(url)) return described("web_search", {}, { kind: "external" }, false);
      return described("web_fetch", { url }, { kind: "fetch", host: new URL(url).hostname }, false);
    }
    case "think":
      return described(call.name ? nameOf(call) : "think", {}, { kind: "nothing" }, false);
    default:
      return described(nameOf(call), {}, { kind: call.name ? "external" : "unstated" }, true);
  }
}

export function textOfBlock(block: ContentBlock): string {
  if (block.type === "text") return block.text;
  if (block.type === "resource_link") return block.uri;
  return block.type === "resource" && "text" in block.resource ? block.resource.text : "";
}

export function blocksIn({ content }: Reported): ContentBlock[] {
  return content?.flatMap((part) => (part.type === "content" ? [part.content] : [])) ?? [];
}

/** The start and the end of a long text. */
export function shortened(text: string, maxChars: number = limits.toolOutputBytes): string {
  if (text.length <= maxChars) return text;
  const half = maxChars / 2;
  return `${text.slice(0, half)}\n[${text.length - maxChars} characters left out]\n${text.slice(-half)}`;
}

/** Without the code fence that some agents put around it for an editor. */
export function contentTextOf(call: Reported): string {
  const text = blocksIn(call).map(textOfBlock).filter(Boolean).join("\n");
  const [opening, fence] = /^(`{3,})\w*\n/.exec(text) ?? [];
  const body = text.trimEnd();
  return opening && fence && body.endsWith(`\n${fence}`) ? body.slice(opening.length, -fence.length) : text;
}

export function rawOutputOf({ rawOutput }: Reported): string {
  if (isBlank(rawOutput)) return "";
  if (typeof rawOutput === "string") return rawOutput;
  const keys = ["output", "aggregated_output", "formatted_output", "stdout", "error"];
  return textIn(rawOutput as Input, ...keys) ?? JSON.stringify(rawOutput);
}

/** A part of a command's output, by the convention that Zed began. */
export function terminalOutputIn({ _meta }: Reported): string {
  const { data } = Object(_meta?.terminal_output_delta ?? _meta?.terminal_output);
  return typeof data === "string" ? data : "";
}

export function diffOf(call: Reported, tools: Pick<OutsideTools, "diff">): string {
  const diffs = diffsIn(call).slice(0, limits.agent.maxDiffFiles);
  return diffs.map(({ path, oldText, newText }) => tools.diff(path, oldText ?? "", newText) ?? "").join("");
}

/** All that a person must see to approve the call. */
export function summaryOf(call: Reported, tools: Pick<OutsideTools, "diff" | "show">): string {
  const { access } = describeCall(call, tools);
  const raw = inputOf(call);
  const preview = (text: string): string => shortened(text.trimEnd(), limits.previewBytes);
  const lines = (...parts: (string | null | undefined)[]): string => parts.filter(Boolean).join("\n");
  if (access.kind === "command" && access.command) {
    const directory = tools.show(textIn(raw, "cwd", "workdir") ?? ".");
    return lines(access.command, directory === "." ? "" : `(in ${directory})`);
  }
  const input = isBlank(raw) ? "" : JSON.stringify(loggable(raw));
  if (!("paths" in access))
    return lines(call.title ?? "A call", preview(contentTextOf(call)), commandIn(raw) ?? preview(input));
  const verb = `${call.kind?.charAt(0).toUpperCase()}${call.kind?.slice(1)}`;
  const places = [...new Set(access.paths.map((path) => tools.show(path)))].join(", ");
  return lines(`${verb} ${places}`, access.kind === "write" ? preview(diffOf(call, tools) || input) : "");
}
