import { Origin_Value, Session_State } from "@baton/protocol";
import { type Command, Option } from "commander";
import { integer } from "../flags.ts";
import { registerSharing } from "./users.ts";

const code = (): Promise<typeof import("../client/session/sessions.ts")> => import("../client/session/sessions.ts");

/** The commands that list and manage sessions. */
export function registerSessions(program: Command): void {
  const session = program.command("session").description("list, show, organise, export and delete sessions");
  const about = (name: string, description: string): Command =>
    session.command(name).description(description).argument("<id>", "or a unique prefix of it");

  session
    .command("list")
    .description("pinned sessions, then the most recently active")
    .option("--search <words>", "only those with all these words in their title or conversation")
    .addOption(new Option("--state <state>", "only those in this state").choices(Object.values(Session_State)))
    .option("--user <name>", "only this user's")
    .option("--all", "for an operator: every user's, shared or not")
    .option("--folder <name>", "only those in this folder")
    .addOption(new Option("--origin <origin>", "only those of this origin").choices(Object.values(Origin_Value)))
    .option("--limit <n>", "at most this many (default: 30, or all with --json)", integer(1, 2 ** 31 - 1))
    .option("--json", "print JSON")
    .action(async (flags) => (await import("../client/session/list.ts")).listSessions(flags));
  about("show", "its state and queue, and where it could continue")
    .option("--json", "print JSON")
    .action(async (id, flags) => (await code()).showSession(id, flags));
  about("turns", "its turns and their numbers, for rewind, fork and diff")
    .option("--json", "print JSON")
    .action(async (id, flags) => (await import("../client/session/history.ts")).listTurns(id, flags));
  about("rename", "change its title")
    .argument("<title...>")
    .action(async (id, words) => (await code()).updateSession(id, { title: words.join(" ") }, "Renamed."));
  about("pin", "keep it at the top of lists").action(async (id) =>
    (await code()).updateSession(id, { pinned: true }, "Pinned."),
  );
  about("unpin", "undo pin").action(async (id) => (await code()).updateSession(id, { pinned: false }, "Unpinned."));
  about("folder", "put it in a folder, or with no name in none")
    .argument("[name]")
    .action(async (id, folder = "") =>
      (await code()).updateSession(id, { folder }, folder ? `Now in ${folder}.` : "Now in no folder."),
    );
  registerSharing(about);
  about("delete", "remove it for good, with its stored files and snapshots")
    .option("-y, --yes", "don't ask")
    .action(async (id, flags) => (await code()).deleteSession(id, flags));
  about("export", "print the whole session")
    .addOption(
      new Option("--format <format>", "JSON is also the format of snapshots")
        .choices(["json", "markdown"])
        .default("json"),
    )
    .addOption(new Option("--markdown", "the same as --format markdown").implies({ format: "markdown" }))
    .addOption(new Option("--json").conflicts("markdown").hideHelp())
    .action(async (id, flags) => (await code()).exportSession(id, flags));
}
