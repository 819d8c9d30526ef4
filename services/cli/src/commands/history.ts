import { type Command, Option } from "commander";
import { integer, list, positiveDurationMs } from "../flags.ts";
import { addSessionFlags } from "../session-flags.ts";

const turnNumber = integer(0, 999_999_999);

/** The commands that go back to an earlier turn. */
export function registerHistory(program: Command): void {
  program
    .command("rewind")
    .description("return a session's conversation and files to the end of an earlier turn")
    .argument("<id>")
    .option("--turn <n>", "0 is the start (default: take the last turn back)", turnNumber)
    .addOption(new Option("--undo", "take the last rewind back").conflicts(["turn", "files", "conversation"]))
    .addOption(new Option("--files", "only the files").conflicts("conversation"))
    .option("--conversation", "only the conversation")
    .option("-y, --yes", "don't ask")
    .option("--dry-run", "say what would change, and change nothing")
    .option("--json", "print what changes as JSON")
    .action(async (id, flags) => (await import("../client/session/history.ts")).rewind(id, flags));

  const fork = program
    .command("fork")
    .description("start a new session from the end of another's turn, and print its id")
    .argument("<id>")
    .argument("[prompt...]", "run this in the fork; - reads it from stdin")
    .option("--turn <n>", "0 is the start (default: the last that has ended)", turnNumber)
    .option("-y, --yes", "copy a fixed directory without asking");
  addSessionFlags(fork, { isFork: true })
    .option("--attach <file>", "send a file or an image with the prompt; repeatable", list)
    .addOption(new Option("--detach", "print the fork's id and return").conflicts("timeout"))
    .option("--timeout <duration>", "stop the turn after this long, waiting included", positiveDurationMs)
    .option("--key <key>", "a retry with the same key finds the first fork")
    .option("--json", "print JSON")
    .action(async (id, words, flags) => (await import("../client/session/history.ts")).fork(id, words, flags));
}
