import { safeLine } from "@baton/protocol";
import { type AgentOf, agentCommandsOf, type SlashCommand, slashCommands } from "@baton/transcript";

type Described = Omit<SlashCommand, "parse">;

/** The commands that the chat itself carries out. */
const ownCommands: readonly Described[] = [
  { name: "attach", args: "[FILE]", about: "Send a file with the next message; alone, drop the files" },
  { name: "exit", args: "", about: "Leave the chat; a turn keeps running" },
];

/** Includes the outside agent's commands, whose text is stripped of terminal control codes. */
export function chatCommands(session?: AgentOf): Described[] {
  const agents = agentCommandsOf(session).map(({ name, args, about }) => ({
    name: safeLine(name),
    args: safeLine(args),
    about: safeLine(about),
  }));
  return [...slashCommands, ...ownCommands, ...agents];
}

export interface Completion {
  /** The composer's text after this completion is accepted. */
  text: string;
  about: string;
}

export function completionsOf(text: string, session?: AgentOf): Completion[] {
  const [, name, word] = /^\/([\w:.-]*)(?: ([a-z-]*))?$/.exec(text.slice(0, 100).toLowerCase()) ?? [];
  if (name === undefined) return [];
  if (word === undefined) {
    const matches = chatCommands(session).filter((command) => command.name.startsWith(name));
    return matches.map((command) => ({ text: `/${command.name} `, about: command.about }));
  }
  const { words = [] } =
    chatCommands(session).find((command) => command.name === (name === "q" ? "queue" : name)) ?? {};
  return words.filter((other) => other.startsWith(word)).map((other) => ({ text: `/${name} ${other} `, about: "" }));
}
