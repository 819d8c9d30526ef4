import { isOutsideAgent, type Session, type Task, version } from "@baton/protocol";
import type { Transcript } from "@baton/transcript";
import stringWidth from "fast-string-width";
import { originMarks } from "../../client/session/list.ts";
import { accent, around, hang, oneLine, style, wrapIn } from "./text.ts";

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

export function placeOf({ origin, node, workspace, placement }: Session): string {
  const name = node || workspace?.node || placement?.node || placement?.preferNode || "any node";
  return `${originMarks[origin] ?? "·"} ${oneLine(name, 24)}`;
}

/** In a narrow window the model loses its provider, and then the line breaks in two. */
export function statusLines(session: Session, width: number): string[] {
  const { settings, busyMode, usage, id } = session;
  const tokens = usage ? usage.inputTokens + usage.outputTokens : 0;
  const model = oneLine(settings?.model ?? "", 60);
  const agent = isOutsideAgent(settings?.agent) ? oneLine(settings.agent, 24) : "";
  const facts = [id && `busy: ${busyMode}`, id && `${compact.format(tokens)} tokens`];
  const join = (...parts: (string | undefined)[]): string => `  ${parts.filter(Boolean).join(" · ")}`;
  const cost = usage?.costUsd ? `$${usage.costUsd.toFixed(2)}` : "";
  const place = placeOf(session);
  const shortModel = model.split("/").at(-1);
  const line = [join(place, agent, model, ...facts, cost), join(place, agent, shortModel, ...facts)].find(
    (candidate) => stringWidth(candidate) <= width,
  );
  return (line ? [line] : [join(place, agent, shortModel), join(...facts)]).map((text) => style.dim(text));
}

/** What the session is doing, or why it waits. */
export function activityLines({ session, progress, draft }: Transcript, spinner: string, width: number): string[] {
  if (session?.state === "waiting") {
    return hang(style.yellow(`${spinner} `), wrapIn(style.yellow, `Waiting: ${session.waitingReason}`, width - 2));
  }
  if (session?.state !== "running") return [];
  const share = progress?.totalBytes ? ` ${Math.floor((100 * progress.doneBytes) / progress.totalBytes)}%` : "";
  const doing = progress
    ? oneLine(progress.activity, 40) + share
    : draft.thinking && !draft.text
      ? "Thinking"
      : "Working";
  return [`${accent(spinner)} ${doing} ${style.dim("· Esc stops")}`];
}

/** Hidden once every task is done and the turn is over. */
export function taskLines({ tasks, session }: Transcript, width: number, rows: number): string[] {
  const done = tasks.filter(({ status }) => status === "done").length;
  if (tasks.length === 0 || (done === tasks.length && session?.state === "idle")) return [];
  const lineOf = ({ status, text }: Task): string => {
    const label = oneLine(text, width - 4);
    if (status === "done") return style.dim(`  ✓ ${label}`);
    return status === "in_progress" ? accent(`  ▸ ${label}`) : `  ○ ${label}`;
  };
  const current = tasks.findIndex(({ status }) => status !== "done");
  return [style.dim(`Tasks: ${done} of ${tasks.length} done`), ...around(tasks, current, rows).map(lineOf)];
}

export function inboxLines({ steers, queue, queueHeld }: Session, width: number, rows: number): string[] {
  const lines = steers.slice(0, rows).map(({ text }) => style.dim("Steering: ") + oneLine(text, width - 10));
  if (steers.length > rows) lines.push(style.dim(`… and ${steers.length - rows} more`));
  if (queue.length === 0) return lines;
  const title = `Queue (${queue.length})`;
  return [
    ...lines,
    queueHeld ? style.yellow(`${title} is held: /queue resume`) : style.dim(title),
    ...queue.slice(0, rows).map(({ text }, index) => style.dim(`  ${index + 1}. `) + oneLine(text, width - 5)),
    ...(queue.length > rows ? [style.dim(`  … and ${queue.length - rows} more`)] : []),
  ];
}

export function banner({ title, workspace, settings }: Session, width: number): string[] {
  const files = workspace?.kind === "scratch" ? "a scratch directory" : `${workspace?.dir} on ${workspace?.node}`;
  const permissions = settings?.permissions ? ` Permissions: ${settings.permissions}.` : "";
  return [
    "",
    `${accent.bold("Baton")} ${style.dim(version)}  ${style.bold(oneLine(title || "New session", width - 8 - version.length))}`,
    ...wrapIn(style.dim, `Works in ${files}.${permissions} /help lists commands and keys.`, width),
  ];
}
