import { BatonError, nearest } from "@baton/protocol";
import { type Command, Option } from "commander";
import { list } from "../flags.ts";
import { addSessionFlags } from "../session-flags.ts";

/** Bare `baton`. It is registered last, since a subcommand inherits what its parent has been told so far. */
export function registerChat(program: Command): void {
  addSessionFlags(program)
    .addOption(new Option("--resume [id]", "chat in that session, or choose one").conflicts(["session", "continue"]))
    .addOption(new Option("--continue", "chat in the session that was active last").conflicts("session"))
    .option("--attach <file>", "send a file or an image with the first message; repeatable", list)
    .description(`${program.description()}\nWith no command, opens the chat, to which the flags below apply.`)
    .helpCommand(true)
    .allowExcessArguments()
    .hook("preSubcommand", (_, command) => {
      if (Object.keys(program.opts()).length === 0) return;
      throw new BatonError("invalid", `Flags go after the command: baton ${command.name()} FLAGS.`);
    })
    .action(async (flags) => {
      const [word] = program.args;
      if (word === undefined) return (await import("../chat/open.ts")).openChat(flags);
      const names = program.commands.map((command) => command.name());
      const advice = `Did you mean ${nearest(word, names)}? For a prompt, use \`baton run PROMPT\`.`;
      throw new BatonError("invalid", `There is no command ${JSON.stringify(word.slice(0, 40))}. ${advice}`);
    });
}
