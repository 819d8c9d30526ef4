import type { Command } from "commander";

/** Each asks `baton` for the words that may follow those typed, and offers files where there are none. */
export const completionScripts = {
  bash: `_baton() {
  local IFS=$'\\n'
  COMPREPLY=($(compgen -W "$(baton completion --after -- "\${COMP_WORDS[@]:1:COMP_CWORD}")" -- "\${COMP_WORDS[COMP_CWORD]}"))
}
complete -o default -F _baton baton`,
  zsh: `#compdef baton
_baton() {
  compadd -- \${(f)"$(baton completion --after -- "\${(@)words[2,CURRENT]}")"} || _files
}
compdef _baton baton`,
  fish: `complete -c baton -a '(baton completion --after -- (commandline -opc)[2..] (commandline -ct | string collect -a))'`,
};

/** What the last of `words` may become. It is empty, or the part typed so far. */
export function candidatesAfter(program: Command, words: readonly string[]): string[] {
  const [typed = "", before] = words.toReversed();
  let command = program;
  for (const word of words.slice(0, -1)) command = command.commands.find((each) => each.name() === word) ?? command;
  const options = command.options.filter(({ hidden }) => !hidden);
  const awaitsValue = options.find(({ long, required }) => required && long === before);
  if (awaitsValue) return awaitsValue.argChoices ?? [];
  if (typed.startsWith("-")) return [...options.flatMap(({ long }) => long ?? []), "--help"];
  return [...command.commands.map((each) => each.name()), ...(command.registeredArguments[0]?.argChoices ?? [])];
}
