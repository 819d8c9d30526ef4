import { connect } from "@baton/client";
import { isLoopbackUrl, type Trigger } from "@baton/protocol";
import { type JsonFlag, note, print, printFacts, printJson, printTable } from "../output/output.ts";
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

const eventsOf = ({ events }: Trigger): string => events.join(", ") || "any";

export async function add(
  name: string,
  words: string[],
  flags: RunFlags & { event?: string[]; maxPerHour?: number },
): Promise<void> {
  const { event: events, maxPerHour } = flags;
  // Strangers must not get at whichever directory this command happened to be typed in.
  const run = await requestFor(words, { ...flags, scratch: true });
  const trigger = await connect().api.triggers.add({ name, run, events, maxPerHour });
  if (flags.json) return printJson(trigger);
  printFacts({ URL: trigger.url, Secret: trigger.secret });
  note(`\nGive both to the webhook, or send the secret as a bearer token. It is not shown again.`);
  note(describeSessions(trigger));
  if (isLoopbackUrl(trigger.url))
    note("Only this machine reaches that URL. See `baton up --listen` and `--public-url`.");
}

export async function list(flags: ListFlags): Promise<void> {
  const { triggers } = await connect().api.triggers.list({ all: flags.all });
  if (flags.json) return printJson(triggers);
  if (triggers.length === 0) return note("There are no triggers. `baton trigger add` makes one.");
  printTable(
    ["NAME", "URL", "EVENTS", ...firingHeader],
    triggers.map((one) => [nameOf(one, flags), one.url, eventsOf(one), ...firingCells(one.firings[0])]),
  );
}

export async function show(name: string, { json }: JsonFlag): Promise<void> {
  const trigger = await connect().api.triggers.get({ name });
  if (json) return printJson(trigger);
  printStored(trigger, { URL: trigger.url, Events: eventsOf(trigger), Limit: `${trigger.maxPerHour} an hour` });
}

export async function remove(name: string): Promise<void> {
  await connect().api.triggers.remove({ name });
  print(`Removed ${name}. Its sessions remain.`);
}
