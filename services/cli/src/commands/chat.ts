import { BatonError, didYouMean } from "@baton/protocol";
import { type Command, Option } from "commander";
import { list } from "../flags.ts";
import { addSessionFlags } from "../session-flags.ts";

function addChatFlags(command: Command): Command {
  return addSessionFlags(command)
    .addOption(new Option("--resume [id]", "chat in that session, or choose one").conflicts(["session", "continue"]))
    .addOption(new Option("--continue", "chat in the session that was active last").conflicts("session"))
    .option("--attach <file>", "send a file or an image with the first message; repeatable", list);
}

const chat = (): Promise<typeof import("../chat/open.ts")> => import("../chat/open.ts");

/** Also bare `baton`. It is registered after the others, since a subcommand inherits what its parent has been told. */
export function registerChat(program: Command): void {
  addChatFlags(program.command("chat").description("talk to a session in the terminal, as bare `baton` does")).action(
    async (flags) => (await chat()).openChat(flags),
  );
  addChatFlags(program)
    .allowExcessArguments()
    .hook("preSubcommand", (_, command) => {
      if (Object.keys(program.opts()).length === 0) return;
      throw new BatonError("invalid", `Flags go after the command: baton ${command.name()} FLAGS.`);
    })
    .action(async (flags) => {
      const [word] = program.args;
      if (word === undefined) return (await chat()).openChat(flags);
      const hint = didYouMean(
        word,
        program.commands.map((command) => command.name()),
      );
      const advice = "`baton --help` lists them, and `baton run PROMPT` takes a prompt.";
      throw new BatonError("invalid", `There is no command ${JSON.stringify(word.slice(0, 40))}.${hint} ${advice}`);
    });
}
