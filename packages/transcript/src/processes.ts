import type { Process } from "@baton/protocol";

/** `/ps ID` goes into a chat, so it shows only the end of what the API gives. */
const shownLines = 40;

/** What was run, on one line. */
export function commandOf({ command, isShell }: Process): string {
  const line = command.trim().replace(/\s+/g, " ");
  return isShell ? `a user's shell${line && `: ${line}`}` : line;
}

export function stateOf({ ending, ageMs }: Process): string {
  if (ending) return ending;
  const minutes = Math.floor(ageMs / 60_000);
  const age =
    minutes < 1 ? `${Math.floor(ageMs / 1000)} s` : minutes < 120 ? `${minutes} min` : `${Math.floor(minutes / 60)} h`;
  return `Running for ${age}`;
}

export function describeProcesses(processes: readonly Process[]): string {
  const width = Math.max(...processes.map((each) => stateOf(each).length));
  const lines = processes.map((each) => `${each.id}  ${stateOf(each).padEnd(width)}  ${commandOf(each)}`);
  return lines.join("\n") || "There are no background commands.";
}

export function describeProcess(process: Process): string {
  const output = process.output.trimEnd().split("\n").slice(-shownLines).join("\n");
  const nothing = process.isShell ? "[Only its user sees a shell's output.]" : "[No output.]";
  return `${describeProcesses([process])}\n${output || nothing}`;
}
