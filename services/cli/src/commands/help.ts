import type { Command } from "commander";

/** A command that is missing here is listed under the last job. */
const jobs = {
  "Set up": "up join login open demo doctor service completion",
  "Run a task": "run chat send watch adopt fork move",
  "See inside": "session trace shell forward usage",
  "Take the work": "files pr rewind",
  Automate: "schedule trigger notify",
  Connect: "agent model channel acp mcp",
  Share: "user token secret audit",
  Operate: "status node backup restore keys",
};

const examples = [
  ["baton up", "run a cluster on this machine"],
  ["baton", "chat, in this directory"],
  ['baton run --send . "fix the test"', "run a task on a copy of it, on any node"],
  ["baton help COMMAND", "what a command does, and its flags"],
];

function overview(program: Command): string {
  const unlisted = new Set(program.commands.map((command) => command.name()));
  const rows = Object.entries(jobs).map(([job, names]) => ({
    job,
    names: names.split(" ").filter((name) => unlisted.delete(name)),
  }));
  rows.at(-1)?.names.push(...unlisted);
  return [
    "Usage: baton [COMMAND] [FLAGS]\n",
    `${program.description()}\n`,
    ...examples.map(([command = "", does]) => `  ${command.padEnd(36)}${does}`),
    "\nCommands:",
    ...rows.map(({ job, names }) => `  ${job.padEnd(16)}${names.join(", ")}`),
    "\nWith no command, baton takes the flags of chat. --version prints its version.\n",
  ].join("\n");
}

/** `baton --help` names the commands by job, on one screen. Call it last, since a later subcommand would inherit it. */
export function registerHelp(program: Command): void {
  program.helpCommand(true).configureHelp({ formatHelp: overview });
}
