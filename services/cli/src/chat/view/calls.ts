import { counted, type ToolResult } from "@baton/protocol";
import { type CallItem, keyArgument, type Transcript, verbOf } from "@baton/transcript";
import stringWidth from "fast-string-width";
import { duration } from "../../client/output/time.ts";
import { accent, clip, fold, hang, last, oneLine, plain, style } from "./text.ts";

/** When these succeed, their row says all that a reader needs. */
const quietTools = ["read_file", "list_directory", "glob_files", "search_files", "web_fetch", "update_tasks"];
const shownLines = { output: 5, diff: 24, answers: 30 };

const endings: Record<ToolResult["status"], [mark: string, word: string]> = {
  success: [style.green("✓"), ""],
  error: [style.red("✗"), "failed"],
  denied: [style.yellow("⊘"), "denied"],
  cancelled: [style.dim("⊘"), "cancelled"],
  unknown: [style.yellow("?"), "may have run"],
};

function endingOf({ status, backgroundId }: ToolResult): [mark: string, word: string] {
  if (backgroundId) return [style.dim("…"), "went to the background"];
  // A later release may have more statuses.
  return endings[status] ?? ["·", "ended"];
}

function row(mark: string, { name, input }: CallItem, notes: string[], width: number): string {
  const lead = `${mark} ${style.bold(oneLine(verbOf(name), 40))} `;
  const note = notes.filter(Boolean).join(", ");
  const tail = note && style.dim(` · ${note}`);
  const argument = oneLine(keyArgument(input), Math.max(8, width - stringWidth(lead + tail)));
  return clip((lead + argument).trimEnd() + tail, width);
}

export function paintDiffLine(line: string): string {
  if (line.startsWith("@@")) return style.dim(line);
  return line.startsWith("+") ? style.green(line) : line.startsWith("-") ? style.red(line) : line;
}

/** The lines of a result, and how many of them its row shows. */
function bodyOf({ name, input, result }: CallItem): {
  lines: string[];
  shown: number;
  paint: (line: string) => string;
} {
  const linesOf = (text = ""): string[] => (text.trim() ? plain(text).trimEnd().split("\n") : []);
  if (result?.diff) return { lines: linesOf(result.diff).slice(2), shown: shownLines.diff, paint: paintDiffLine };
  // A new file has no diff.
  if (name === "write_file" && result?.status === "success" && typeof input?.content === "string") {
    return { lines: linesOf(input.content).map((line) => `+${line}`), shown: shownLines.output, paint: paintDiffLine };
  }
  const isQuiet = result?.status === "cancelled" || (result?.status === "success" && quietTools.includes(name));
  const shown = isQuiet ? 0 : name === "ask_user" ? shownLines.answers : shownLines.output;
  return { lines: linesOf(result?.output), shown, paint: style.dim };
}

const gutter = style.dim("  └ ");

export function finishedCall(call: CallItem, result: ToolResult, width: number, whole: boolean): string[] {
  const [mark, word] = endingOf(result);
  const { lines, shown, paint } = bodyOf(call);
  const changed = (sign: string): string => sign + lines.filter((line) => line.startsWith(sign)).length;
  const size = result.diff && `${changed("+")} ${changed("-")}`;
  const head = row(mark, call, [word, size, result.durationMs >= 1000 ? duration(result.durationMs) : ""], width);
  const room = width - 4;
  if (whole)
    return [
      head,
      ...hang(
        gutter,
        lines.flatMap((line) => fold(paint(line), room)),
      ),
    ];
  if (shown === 0) return [head];
  // A command's last lines say most about how it went.
  const fromEnd = call.name === "bash";
  const kept = (fromEnd ? last(lines, shown) : lines.slice(0, shown)).flatMap((line) =>
    fold(paint(line.length > room * 2 ? clip(line.slice(0, room * 4), room * 2 - 2) : line), room),
  );
  const more = lines.length > shown ? [style.dim(`… ${counted(lines.length - shown, "more line")} (Ctrl+O)`)] : [];
  return [head, ...hang(gutter, fromEnd ? [...more, ...kept] : [...kept, ...more])];
}

function subagentActivity({ items, draft, session }: Transcript, width: number): string[] {
  const calls = items.filter((item) => item.type === "call");
  const rows = last(calls, 2).map((call) => row(call.result ? endingOf(call.result)[0] : "·", call, [], width));
  const saying = session?.waitingReason || draft.text.trimEnd().split("\n").at(-1);
  return saying ? [...last(rows, 1), style.dim(oneLine(saying, width))] : rows;
}

export function openCall(call: CallItem, subagent: Transcript | undefined, spinner: string, width: number): string[] {
  if ((call.approval || call.question) && !call.answer) return [row(style.yellow("?"), call, ["waits for you"], width)];
  const node = subagent?.session?.node;
  const head = row(accent(spinner), call, [node ? `on ${oneLine(node, 30)}` : ""], width);
  if (subagent) return [head, ...hang(gutter, subagentActivity(subagent, width - 4))];
  // A progress bar redraws its line after a carriage return.
  const output = last(call.liveOutput.trimEnd().split(/\r?\n/), call.liveOutput ? shownLines.output : 0).map((line) =>
    style.dim(plain(line.slice(line.lastIndexOf("\r") + 1).slice(0, width * 4))),
  );
  return [head, ...hang(gutter, output)];
}
