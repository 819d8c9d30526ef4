import { Cron, CronPattern } from "croner";
import { checkName, checkTimeZone, invalid } from "../session/checks.ts";

export interface Timing {
  cron: string;
  timeZone: string;
}

const fields = [
  ["second", "0-59"],
  ["minute", "0-59"],
  ["hour", "0-23"],
  ["day of the month", "1-31"],
  ["month", "1-12 or JAN-DEC"],
  ["day of the week", "0-7 or SUN-SAT"],
] as const;
const nicknames = ["@hourly", "@daily", "@midnight", "@weekly", "@monthly", "@yearly", "@annually"];
/** "5/10" means "from 5, every 10" in most crons. */
const dialect = { sloppyRanges: true };

/**
 * The first due time after `afterMs`. When clocks go forward, a time that doesn't exist is due as the gap ends. When
 * they go back, a fixed time is due once, and an expression for every hour keeps its pace.
 */
export function nextDueMs({ cron, timeZone }: Timing, afterMs: number): number | undefined {
  return new Cron(cron, { ...dialect, timezone: timeZone }).nextRun(new Date(afterMs))?.getTime();
}

/** Each field is parsed alone, since the library's errors don't always say which one is wrong. */
function checkFields(parts: string[]): void {
  if (parts.length !== 5 && parts.length !== 6) {
    const form = "five fields (minute, hour, day of the month, month, day of the week)";
    throw invalid(`A cron expression has ${form}, such as "0 3 * * *". "${parts.join(" ")}" has ${parts.length}.`);
  }
  for (const [at, [name, range]] of fields.slice(-parts.length).entries()) {
    try {
      new CronPattern(parts.map((part, index) => (index === at ? part : "*")).join(" "), undefined, dialect);
    } catch {
      const advice = `It takes ${range}, in lists (1,3), ranges (1-5) and steps (*/2).`;
      throw invalid(`"${parts[at]}" is wrong as the ${name} of a cron expression. ${advice}`);
    }
  }
}

export function checkTiming(given: Timing, nowMs: number): Timing {
  const parts = checkName("A cron expression", given.cron.replace(/\s+/g, " ")).match(/\S+/g) ?? [];
  const timing = { cron: parts.join(" "), timeZone: checkTimeZone(given.timeZone) };
  if (!timing.cron.startsWith("@")) checkFields(parts);
  else if (!nicknames.includes(timing.cron)) throw invalid(`"${timing.cron}" is not one of ${nicknames.join(", ")}.`);
  if (nextDueMs(timing, nowMs) === undefined) throw invalid(`"${timing.cron}" names a date that never comes.`);
  return timing;
}
