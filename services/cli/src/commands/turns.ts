import { type Command, Option } from "commander";
import { integer, list } from "../flags.ts";
import { addPromptFlags, addSessionFlags } from "../session-flags.ts";

/** The commands that talk to the agent. */
export function registerTurns(program: Command): void {
  const run = program
    .command("run")
    .description("run one turn, and print the answer")
    .argument("[prompt...]", "with none, or -, it is read from stdin");
  addPromptFlags(addSessionFlags(run))
    .option("--attach <file>", "send a file or an image with the prompt; repeatable", list)
    .addOption(
      new Option("--each", "run once on every node, or on those with --label").conflicts([
        "session",
        "node",
        "preferNode",
        "portable",
        "detach",
        "attempts",
      ]),
    )
    .option("--detach", "print the session's id and return")
    .option("--key <key>", "a retry with the same key joins the first run")
    .option("--json", "print every event, one a line")
    .action(async (words, flags) => (await import("../client/turn/run.ts")).run(words, flags));

  program
    .command("send")
    .description("send a session a message or a slash command, without waiting for its turn")
    .argument("<id>")
    .argument("<text...>", "anything that could be typed in the chat, or - for stdin")
    .option("--key <key>", "a retry with the same key has no second effect")
    .option("--json", "print the receipt as JSON")
    .action(async (id, words, flags) => (await import("../client/turn/send.ts")).send(id, words, flags));

  program
    .command("watch")
    .description("print a session's log, then follow it live")
    .argument("<id>")
    .option("--after <seq>", "start after this record", integer(0, 2 ** 31 - 1))
    .option("--until-idle", "end when the session is idle")
    .option("--json", "print every event, one a line")
    .action(async (id, flags) => (await import("../client/turn/watch.ts")).watch(id, flags));
}
