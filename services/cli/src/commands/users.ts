import { type Command, Option } from "commander";
import { durationMs } from "../flags.ts";

const code = (): Promise<typeof import("../client/cluster/users.ts")> => import("../client/cluster/users.ts");

/** The commands for the people who share a cluster. */
export function registerUsers(program: Command): void {
  const user = program.command("user").description("add, list and remove the people who share this cluster");
  user
    .command("add <name>")
    .description("add a user, and print how they log in")
    .addOption(
      new Option("--role <role>", "a member runs sessions; an operator also manages the cluster; a viewer only reads")
        .choices(["member", "operator", "viewer"])
        .default("member"),
    )
    .option("--quiet", "print the token alone")
    .action(async (name, flags) => (await code()).addUser(name, flags));
  user
    .command("list")
    .description("every user and their role")
    .option("--json", "print JSON")
    .action(async (flags) => (await code()).listUsers(flags));
  user
    .command("reset <name>")
    .description("for a lost or stolen token: end all of theirs, and print a new one")
    .option("--quiet", "print the token alone")
    .option("-y, --yes", "don't ask")
    .action(async (name, flags) => (await code()).resetUser(name, flags));
  user
    .command("remove <name>")
    .description("end their access, and hand their sessions over")
    .option("--to <user>", "who gets their sessions (default: you)")
    .option("-y, --yes", "don't ask")
    .action(async (name, flags) => (await code()).removeUser(name, flags));

  program
    .command("audit")
    .description("who ran, approved, shared, joined or revoked what, and when")
    .option("--since <duration>", "only the last while, such as 24h or 7d", durationMs)
    .option("--user <name>", "only what this user did")
    .option("--json", "print JSON")
    .action(async (flags) => (await import("../client/cluster/audit.ts")).audit(flags));
}

/** Adds `share` and `unshare` to `baton session`. */
export function registerSharing(about: (name: string, description: string) => Command): void {
  about("share", "let another user read it")
    .argument("[user]")
    .option("--all", "every user, those added later too")
    .option("--write", "they may also send messages and answer approvals, and so run commands")
    .action(async (id, user, flags) => (await code()).share(id, user, flags));
  about("unshare", "end a user's share, or with no name every share")
    .argument("[user]")
    .option("--all", "end every share")
    .action(async (id, user, flags) => (await code()).unshare(id, user, flags));
}
