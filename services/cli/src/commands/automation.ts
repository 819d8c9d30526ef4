import { limits } from "@baton/protocol";
import type { Command } from "commander";
import { integer, list, once } from "../flags.ts";
import { addPromptFlags, addSessionFlags } from "../session-flags.ts";

const schedules = (): Promise<typeof import("../client/automation/schedules.ts")> =>
  import("../client/automation/schedules.ts");
const triggers = (): Promise<typeof import("../client/automation/triggers.ts")> =>
  import("../client/automation/triggers.ts");
const notifiers = (): Promise<typeof import("../client/automation/notifiers.ts")> =>
  import("../client/automation/notifiers.ts");

function withRunFlags(command: Command): Command {
  command.argument("<name>").argument("[prompt...]", "with none, or -, it is read from stdin");
  return addPromptFlags(addSessionFlags(command, { offersSend: false })).option("--json", "print JSON");
}

function registerSchedules(program: Command): void {
  const schedule = program.command("schedule").description("run a prompt by the clock");
  const add = schedule
    .command("add")
    .description("run a prompt at each due time, with the flags of `run`")
    .requiredOption("--cron <expression>", "when, such as '0 3 * * 1-5' or @daily", once)
    .option("--tz <zone>", "the time zone, such as Europe/Bucharest (default: this machine's)", once);
  withRunFlags(add).action(async (name, words, flags) => (await schedules()).add(name, words, flags));
  schedule
    .command("list")
    .description("your schedules, with the next time and the last result")
    .option("--all", "every user's, for an operator")
    .option("--json", "print JSON")
    .action(async (flags) => (await schedules()).list(flags));
  schedule
    .command("show <name>")
    .description("a schedule's prompt and its latest runs")
    .option("--json", "print JSON")
    .action(async (name, flags) => (await schedules()).show(name, flags));
  schedule
    .command("run <name>")
    .description("run it now, and print the session's id")
    .option("--json", "print JSON")
    .action(async (name, flags) => (await schedules()).run(name, flags));
  schedule
    .command("pause <name>")
    .description("let its due times pass")
    .action(async (name) => (await schedules()).pause(name));
  schedule
    .command("resume <name>")
    .description("end a pause")
    .action(async (name) => (await schedules()).resume(name));
  schedule
    .command("remove <name>")
    .description("remove it, and keep its sessions")
    .action(async (name) => (await schedules()).remove(name));
}

function registerTriggers(program: Command): void {
  const trigger = program.command("trigger").description("run a prompt when a webhook arrives");
  const { byDefault, max } = limits.automation.perHour;
  const add = trigger
    .command("add")
    .description("print a URL and a secret; each signed POST runs the prompt, by default with --scratch and sandboxed")
    .option("--event <name>", "take only this event, such as issues.opened; repeatable", list)
    .option("--max-per-hour <n>", `refuse further requests (default: ${byDefault})`, integer(1, max));
  withRunFlags(add).action(async (name, words, flags) => (await triggers()).add(name, words, flags));
  trigger
    .command("list")
    .description("your triggers, with the last result")
    .option("--all", "every user's, for an operator")
    .option("--json", "print JSON")
    .action(async (flags) => (await triggers()).list(flags));
  trigger
    .command("show <name>")
    .description("a trigger's prompt and its latest runs")
    .option("--json", "print JSON")
    .action(async (name, flags) => (await triggers()).show(name, flags));
  trigger
    .command("remove <name>")
    .description("remove it, and keep its sessions")
    .action(async (name) => (await triggers()).remove(name));
}

function registerNotifiers(program: Command): void {
  const notify = program.command("notify").description("hear when a session that nobody watches needs you or ends");
  notify
    .command("add")
    .description("send signed JSON to a URL, such as a Slack incoming webhook")
    .argument("<url>", "or - for stdin")
    .option("--json", "print JSON")
    .action(async (url, flags) => (await notifiers()).add(url, flags));
  notify
    .command("list")
    .description("your notifiers, with how their last delivery went")
    .option("--json", "print JSON")
    .action(async (flags) => (await notifiers()).list(flags));
  notify
    .command("test")
    .description("send it a message now")
    .argument("<id>", "or its URL")
    .action(async (id) => (await notifiers()).test(id));
  notify
    .command("remove")
    .description("stop sending to it")
    .argument("<id>", "or its URL")
    .action(async (id) => (await notifiers()).remove(id));
}

/** The commands for work that starts by itself, and for hearing of it. */
export function registerAutomation(program: Command): void {
  registerSchedules(program);
  registerTriggers(program);
  registerNotifiers(program);
}
