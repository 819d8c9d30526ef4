import { connect } from "@baton/client";
import type { Schedule } from "@baton/protocol";
import { type JsonFlag, note, print, printJson, printTable, shortId } from "../output/output.ts";
import {
  describeSessions,
  firingCells,
  firingHeader,
  type ListFlags,
  nameOf,
  printStored,
  type RunFlags,
  requestFor,
} from "./stored-run.ts";

/** By the schedule's own clock, so that it reads like its cron expression. */
function nextOf({ nextAtMs, timeZone }: Schedule): string {
  return nextAtMs === undefined ? "paused" : new Date(nextAtMs).toLocaleString("sv", { timeZone });
}

export async function add(
  name: string,
  words: string[],
  flags: RunFlags & { cron: string; tz?: string },
): Promise<void> {
  const { cron, tz: timeZone = Intl.DateTimeFormat().resolvedOptions().timeZone } = flags;
  const run = await requestFor(words, flags);
  const schedule = await connect().api.schedules.add({ name, cron, timeZone, run });
  if (flags.json) return printJson(schedule);
  print(`The schedule ${name} first runs at ${nextOf(schedule)}, ${schedule.timeZone}. ${describeSessions(schedule)}`);
  note(`Try it now with: baton schedule run ${name}`);
}

export async function list(flags: ListFlags): Promise<void> {
  const { schedules } = await connect().api.schedules.list({ all: flags.all });
  if (flags.json) return printJson(schedules);
  if (schedules.length === 0) return note("There are no schedules. `baton schedule add` makes one.");
  printTable(
    ["NAME", "CRON", "ZONE", "NEXT", ...firingHeader],
    schedules.map((one) => [nameOf(one, flags), one.cron, one.timeZone, nextOf(one), ...firingCells(one.firings[0])]),
  );
}

export async function show(name: string, { json }: JsonFlag): Promise<void> {
  const schedule = await connect().api.schedules.get({ name });
  if (json) return printJson(schedule);
  printStored(schedule, { Cron: `${schedule.cron}, ${schedule.timeZone}`, Next: nextOf(schedule) });
}

export async function run(name: string, { json }: JsonFlag): Promise<void> {
  const firing = await connect().api.schedules.run({ name });
  if (json) return printJson(firing);
  print(firing.sessionId);
  if (process.stdout.isTTY) note(`Follow it with: baton watch ${shortId(firing.sessionId)}`);
}

export async function pause(name: string): Promise<void> {
  await connect().api.schedules.pause({ name });
  print(`Paused ${name}. \`baton schedule resume ${name}\` ends the pause.`);
}

export async function resume(name: string): Promise<void> {
  const schedule = await connect().api.schedules.resume({ name });
  print(`${name} next runs at ${nextOf(schedule)}, ${schedule.timeZone}.`);
}

export async function remove(name: string): Promise<void> {
  await connect().api.schedules.remove({ name });
  print(`Removed ${name}. Its sessions remain.`);
}
