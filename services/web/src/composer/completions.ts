import { type AgentOf, agentCommandsOf, slashCommands } from "@baton/transcript";

export interface Completion {
  /** The composer's text after this completion is accepted. */
  text: string;
  args?: string;
  about?: string;
}

/** Commands, or the words that may follow one, that begin with what has been typed. */
export function completionsFor(typed: string, nodeNames: readonly string[], session?: AgentOf): Completion[] {
  const [, start, word] = /^\/([\w:.-]*)(?: +(\S*))?$/.exec(typed.toLowerCase()) ?? [];
  if (start === undefined) return [];
  if (word === undefined) {
    return [...slashCommands, ...agentCommandsOf(session)]
      .filter(({ name }) => name.startsWith(start))
      .map(({ name, args, about }) => ({ text: args ? `/${name} ` : `/${name}`, args, about }));
  }
  const words = start === "move" ? nodeNames : (slashCommands.find(({ name }) => name === start)?.words ?? []);
  return words.filter((each) => each.toLowerCase().startsWith(word)).map((each) => ({ text: `/${start} ${each}` }));
}

/** Enter takes a completion only to finish a half-typed word, so that a whole command is sent as it stands. */
export function isHalfTyped(typed: string, completions: readonly Completion[]): boolean {
  return !typed.endsWith(" ") && !completions.some(({ text }) => text.trim().toLowerCase() === typed.toLowerCase());
}
