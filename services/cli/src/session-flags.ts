import { efforts, limits, permissionLevels } from "@baton/protocol";
import { type Command, Option } from "commander";
import { dollars, integer, labels, list, once, positiveDurationMs } from "./flags.ts";

export interface SessionFlags {
  session?: string;
  node?: string;
  preferNode?: string;
  label?: Record<string, string>;
  cwd?: string;
  portable?: boolean;
  scratch?: boolean;
  send?: string;
  repo?: string;
  repoSecret?: string;
  check?: string;
  checkTries?: number;
  pr?: boolean;
  agent?: string;
  fallback?: string[];
  model?: string;
  effort?: string;
  maxRounds?: number;
  maxCost?: number;
  permissions?: string;
  allow?: string[];
  deny?: string[];
  secret?: string[];
  /** No flag sets this. It stands for the current directory, where an editor names one for each session. */
  here?: string;
}

/** What holds for one prompt, and not for the rest of its session. */
export interface PromptFlags {
  timeout?: number;
  outputSchema?: string;
  attempts?: number;
  /** Every `--agent` and `--model` that was given. */
  agents?: string[];
  models?: string[];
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
    )
    .addOption(
      new Option("--repo <url[#ref]>", "work in a clone of this repository, on a new branch")
        .argParser(once)
        .conflicts([...copied, "scratch", "send"]),
    )
    .option("--repo-secret <name>", "the secret with a token for it, instead of the node's own login", once);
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
    .option("--deny <rule>", "refuse calls like 'bash(git push*)' at every level; repeatable", list)
    .option("--secret <name>", "give commands that secret, as a variable; repeatable", list)
    .option("--max-rounds <n>", "end a turn after this many replies", integer(1, 1_000_000))
    .option("--max-cost <usd>", "end a turn once the session has cost this much", dollars)
    .optionsGroup("When the agent is done:")
    .option("--check <command>", "must pass; a failure goes back to the agent", once)
    .option(
      "--check-tries <n>",
      "fail the turn after this many failed checks (default: 3)",
      integer(1, limits.tasks.maxCheckTries),
    )
    .option("--pr", "push the work, and open or update a pull request")
    .option("--no-pr", "stop doing so, in a session that did")
    .optionsGroup("Options:");
}

/** Call it after `addSessionFlags`. */
export function addPromptFlags(command: Command): Command {
  // Of several, the last counts, unless there are attempts to take them in rotation.
  for (const name of ["agent", "model"]) {
    command.on(`option:${name}`, (text: string) =>
      command.setOptionValue(`${name}s`, [...(command.getOptionValue(`${name}s`) ?? []), ...text.split(",")]),
    );
  }
  return command
    .option("--timeout <duration>", "stop the turn after this long, waiting included", positiveDurationMs)
    .option("--output-schema <file>", "the answer is JSON that fits this JSON Schema", once)
    .option(
      "--attempts <n>",
      "try this many times at once, over each --agent and --model; the first to pass --check wins",
      integer(1, limits.tasks.maxAttempts),
    );
}
