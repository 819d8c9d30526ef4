import type { AgentOf } from "@baton/transcript";
import { chatCommands } from "../completion.ts";
import { accent, hang, pad, style, wrapIn } from "./text.ts";

const keys = [
  ["Alt+Enter", "New line; also Ctrl+J, or \\ and Enter"],
  ["Esc", "Stop the turn"],
  ["Tab", "Complete a command"],
  ["↑ ↓", "Earlier messages"],
  ["Ctrl+O", "Show the last call or thought in full; again, the one before"],
  ["Ctrl+C", "Clear the input; twice, leave"],
];

const nameColumns = 14;

export function helpLines(width: number, session?: AgentOf): string[] {
  const entry = (name = "", about = "", args = ""): string[] =>
    hang(`  ${accent(pad(name, nameColumns - 2))} `, [
      ...wrapIn(String, about, width - nameColumns - 1),
      ...(args ? wrapIn(style.dim, args, width - nameColumns - 1) : []),
    ]);
  return [
    ...chatCommands(session).flatMap(({ name, args, about }) => entry(`/${name}`, about, args)),
    "",
    ...keys.flatMap(([name, about]) => entry(name, about)),
  ];
}
