import { type SlashCommand, slashCommands } from "@baton/transcript";

type Described = Omit<SlashCommand, "parse">;

/** The commands that the chat itself carries out. */
const ownCommands: readonly Described[] = [
  { name: "attach", args: "[FILE]", about: "Send a file with the next message; alone, drop the files" },
  { name: "exit", args: "", about: "Leave the chat; a turn keeps running" },
];

export const chatCommands: readonly Described[] = [...slashCommands, ...ownCommands];

export interface Completion {
  /** The composer's text once it is taken. */
  text: string;
  about: string;
}

export function completionsOf(text: string): Completion[] {
  const [, name, word] = /^\/([a-z]*)(?: ([a-z-]*))?$/.exec(text.slice(0, 100).toLowerCase()) ?? [];
  if (name === undefined) return [];
  if (word === undefined) {
    const matches = chatCommands.filter((command) => command.name.startsWith(name));
    return matches.map((command) => ({ text: `/${command.name} `, about: command.about }));
  }
  const { words = [] } = chatCommands.find((command) => command.name === (name === "q" ? "queue" : name)) ?? {};
  return words.filter((other) => other.startsWith(word)).map((other) => ({ text: `/${name} ${other} `, about: "" }));
}
