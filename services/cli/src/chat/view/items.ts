import { type Attachment, counted, type EventOf } from "@baton/protocol";
import { describeStatusEvent, type TranscriptItem } from "@baton/transcript";
import { finishedCall } from "./calls.ts";
import { renderMarkdown } from "./markdown.ts";
import { accent, hang, last, oneLine, style, wrapIn } from "./text.ts";

const shownLines = { prompt: 20, thinking: 3 };

export function attachedLine(files: readonly Pick<Attachment, "name">[], width: number): string[] {
  if (files.length === 0) return [];
  return [style.dim(oneLine(`Attached: ${files.map(({ name }) => name).join(", ")}`, width))];
}

function prompt({ text, kind, attachments }: EventOf<"user_message">, width: number, whole: boolean): string[] {
  const start = whole
    ? text
    : text
        .split("\n", shownLines.prompt)
        .join("\n")
        .slice(0, shownLines.prompt * width);
  const hidden = text.trimEnd().length - start.length;
  return hang(accent.bold(kind === "prompt" ? "› " : "↳ "), [
    ...(text ? wrapIn(style.bold, start.trimEnd(), width - 2) : []),
    ...(hidden > 0 ? [style.dim(`… ${counted(hidden, "more character")}`)] : []),
    ...attachedLine(attachments, width - 2),
  ]);
}

/** `part` says which end to show: the start of a finished thought, or the end of one that is streaming. */
export function thinking(text: string, width: number, part: "start" | "end" | "whole"): string[] {
  const chars = (shownLines.thinking + 1) * width;
  // The end moves by whole paragraphs where it can, so that its lines stay put.
  const from = Math.max(text.lastIndexOf("\n", text.length - chars), text.length - 8 * chars, 0);
  const excerpt = part === "whole" ? text : part === "start" ? text.slice(0, chars) : text.slice(from);
  if (!excerpt.trim()) return [];
  const lines = wrapIn(style.dim.italic, excerpt.trim().replace(/\n\s*\n/g, "\n"), width - 2);
  const isCut = part === "start" && lines.length > shownLines.thinking;
  const start = isCut ? [...lines.slice(0, shownLines.thinking), style.dim("… (Ctrl+O)")] : lines;
  return hang(style.dim("∴ "), part === "end" ? last(lines, shownLines.thinking) : start);
}

export function reply(text: string, width: number): string[] {
  return hang("  ", renderMarkdown(text, width - 2));
}

export function aside(text: string, width: number): string[] {
  return text ? hang(style.dim("· "), wrapIn(style.dim, text, width - 2)) : [];
}

export function problem(text: string, width: number): string[] {
  return hang(style.red("! "), wrapIn(style.red, text, width - 2));
}

/** The parts that have lines, with an empty line before each. */
export function spaced(...parts: string[][]): string[] {
  return parts.flatMap((lines) => (lines.length > 0 ? ["", ...lines] : []));
}

/** Begins with an empty line, unless it has nothing to show. */
export function itemLines(item: TranscriptItem, width: number, whole = false): string[] {
  switch (item.type) {
    case "user_message":
      return spaced(prompt(item, width, whole));
    case "assistant_message":
      return spaced(
        thinking(item.thinking, width, whole ? "whole" : "start"),
        whole ? [] : reply(item.text, width),
        aside(item.cutOff ? "The reply reached the model's output limit." : "", width),
      );
    case "call":
      return item.result ? spaced(finishedCall(item, item.result, width, whole)) : [];
    case "error":
      return spaced(problem(item.message, width));
    case "node_changed":
      // The status line names the node.
      return item.reason === "placed" ? [] : spaced(aside(describeStatusEvent(item), width));
    default:
      return spaced(aside(describeStatusEvent(item), width));
  }
}

/** A slash command and its reply. */
export function exchange(command: string, message: string, width: number): string[] {
  return [style.dim(`› ${oneLine(command, width - 2)}`), ...hang("  ", wrapIn(String, message, width - 2))];
}
