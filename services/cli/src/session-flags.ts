import { efforts, permissionLevels } from "@baton/protocol";
import { type Command, Option } from "commander";
import { dollars, integer, labels, list, once } from "./flags.ts";

export interface SessionFlags {
  session?: string;
  node?: string;
  preferNode?: string;
  label?: Record<string, string>;
  cwd?: string;
  portable?: boolean;
  scratch?: boolean;
  send?: string;
  agent?: string;
  fallback?: string[];
  model?: string;
  effort?: string;
  maxRounds?: number;
  maxCost?: number;
  permissions?: string;
  allow?: string[];
  /** No flag sets this. It stands for the current directory, where an editor names one for each session. */
  here?: string;
}

function addFilesFlags(command: Command, offersSend: boolean): void {
  const copied = ["cwd", "portable"];
  command
    .optionsGroup("Its files (default: the current directory if this home runs a node, else scratch):")
    .option("--cwd <dir>", "work in this directory on the node", once)
    .option("--portable", "let the directory's files follow the session to other nodes")
    .addOption(new Option("--scratch", "work in a new, empty directory").conflicts(copied))
    .addOption(
      new Option("--send <dir>", "work in a copy of this directory")
        .argParser(once)
        .conflicts(copied)
        .hideHelp(!offersSend),
    );
}

/** The flags that say where and how a session runs. */
export function addSessionFlags(command: Command, { offersSend = true, isFork = false } = {}): Command {
  command.optionsGroup("Where it runs:");
  if (!isFork) command.option("--session <id>", "continue that session", once);
  command
    .addOption(new Option("--node <name>", "that node and no other").argParser(once).conflicts("preferNode"))
    .option("--prefer-node <name>", "start there, and fail over freely", once)
    .option("--label <key=value>", "required of every node that it runs on; repeatable", labels);
  if (!isFork) addFilesFlags(command, offersSend);
  return command
    .optionsGroup("The agent:")
    .option("--agent <name>", "baton, claude, codex, opencode, gemini, or one from a node's config")
    .option("--model <provider/model>", "instead of the cluster's default, or of the agent's own login")
    .addOption(new Option("--effort <level>", "how hard the model reasons").choices([...efforts, "default"]))
    .option("--fallback <agent or model>", "takes the turn over if the one before fails; repeatable", list)
    .addOption(new Option("--permissions <level>", "what it may do unasked").choices(permissionLevels))
    .option("--allow <rule>", "also allow calls like 'bash(npm test*)'; repeatable", list)
    .option("--max-rounds <n>", "end a turn after this many replies", integer(1, 1_000_000))
    .option("--max-cost <usd>", "end a turn once the session has cost this much", dollars)
    .optionsGroup("Options:");
}
