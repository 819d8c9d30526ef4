import { usageDimensions } from "@baton/protocol";
import { type Command, Option } from "commander";
import { integer, positiveDurationMs } from "../flags.ts";

function registerFiles(program: Command): void {
  const files = program.command("files").description("see what a session changed, and bring it here");
  files
    .command("ls")
    .description("list a directory of the workspace")
    .argument("<id>")
    .argument("[path]")
    .option("--turn <n>", "as it was at the end of that turn; 0 is the start", integer(0, 999_999_999))
    .option("--json", "print JSON")
    .action(async (id, path, flags) => (await import("../client/files/browse.ts")).listFiles(id, path, flags));
  files
    .command("cat")
    .description("print a file of the workspace")
    .argument("<id>")
    .argument("<path>")
    .option("--turn <n>", "as it was at the end of that turn; 0 is the start", integer(0, 999_999_999))
    .action(async (id, path, flags) => (await import("../client/files/browse.ts")).printFile(id, path, flags));
  files
    .command("diff")
    .description("print the changes since the session began, as a patch")
    .argument("<id>")
    .argument("[dir]", "only the changes not yet pulled into this directory")
    .option("--turn <n>", "only what that turn changed", integer(1, 999_999_999))
    .option("--name-status", "list the files instead")
    .option("--json", "print JSON")
    .addOption(new Option("--dry-run").hideHelp())
    .action(async (id, dir, flags) => (await import("../client/files/diff.ts")).diffFiles(id, dir, flags));
  files
    .command("pull")
    .description("merge the session's files and commits into a directory, keeping your own edits")
    .argument("<id>")
    .argument("[dir]", "by default, the one that they came from")
    .option("--branch <name>", "put the work on this branch instead, and touch no file of yours")
    .option("--dry-run", "say what would happen, and change nothing")
    .option("--json", "print JSON")
    .action(async (id, dir, flags) =>
      flags.branch === undefined
        ? (await import("../client/files/pull.ts")).pullFiles(id, dir, flags)
        : (await import("../client/files/branch.ts")).pullBranch(id, dir, flags),
    );
}

/** The commands about a session's place, files, time and cost. */
export function registerWork(program: Command): void {
  program
    .command("move")
    .description("hand a session to another node, with its files")
    .argument("<id>")
    .argument("<node>")
    .option("-y, --yes", "copy a fixed directory without asking")
    .option("--detach", "don't wait for it to arrive")
    .action(async (id, node, flags) => (await import("../client/session/move.ts")).move(id, node, flags));
  registerFiles(program);
  program
    .command("pr")
    .description("push a session's work, and open or update its pull request")
    .argument("<id>", "a session that began with --repo")
    .option("--repo-secret <name>", "use the token in this secret from now on")
    .option("--json", "print JSON")
    .action(async (id, flags) => (await import("../client/session/pull-request.ts")).openPullRequest(id, flags));
  program
    .command("trace")
    .description("show where a turn's time went, across nodes")
    .argument("<id>")
    .option("--turn <n>", "which turn (default: the last)", integer(1, 2 ** 31 - 1))
    .option("--json", "print JSON")
    .action(async (id, flags) => (await import("../client/session/trace.ts")).trace(id, flags));
  program
    .command("usage")
    .description("tokens and cost by day, model and node, and what is left of the budgets")
    .addOption(new Option("--by <what>", "sum by one of them alone, or by user").choices(usageDimensions))
    .option("--since <duration>", "only this far back, such as 7d", positiveDurationMs)
    .option("--session <id>", "only this session")
    .option("--json", "print JSON")
    .action(async (flags) => (await import("../client/session/usage.ts")).usage(flags));
  program
    .command("model")
    .description("see which models the cluster can use")
    .command("list")
    .description("which nodes reach which provider's models, and how")
    .option("--json", "print JSON")
    .action(async (flags) => (await import("../client/cluster/models.ts")).listModels(flags));
  program
    .command("demo")
    .description("watch a task survive the death of its node, on a throwaway cluster; needs no key")
    .action(async () => (await import("../demo/demo.ts")).demo());
}
