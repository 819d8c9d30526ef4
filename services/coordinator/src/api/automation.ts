import {
  BatonError,
  CreateRequest,
  type Empty,
  type Firing,
  limits,
  RunRequest,
  routes,
  type Schedule,
  Settings,
  type Trigger,
} from "@baton/protocol";
import type { Address } from "../address.ts";
import { Catalog, type Entry, viewFirings } from "../automation/catalog.ts";
import { checkTiming, nextDueMs } from "../automation/cron.ts";
import type { Launcher } from "../automation/launcher.ts";
import { fireNow } from "../automation/schedules.ts";
import { isEventName } from "../automation/webhook.ts";
import type { Registry } from "../registry/registry.ts";
import type { Actor } from "../session/access.ts";
import { checkName, checkWhole, invalid } from "../session/checks.ts";
import { lockAutomation, readFiring, readNowMs, setNextDue } from "../store/automations.ts";
import { randomId, randomSecret } from "../store/identity.ts";
import { requireRoom, type Store, transaction } from "../store/store.ts";
import type { Handlers } from "./call.ts";

export interface AutomationParts {
  store: Store;
  address: Address;
  registry: Registry;
  launcher: Launcher;
}

function scheduleOf({ name, owner, cron, timeZone, run, nextAtMs, firings }: Entry): Schedule {
  return { name, owner, cron, timeZone, run, nextAtMs: nextAtMs ?? undefined, firings };
}

export function schedulesApi(parts: AutomationParts): Handlers<"schedules"> {
  const { store } = parts;
  const catalog = new Catalog("schedule", parts);

  /** Only its owner resumes a schedule, since that starts work in their name. */
  async function setPaused(actor: Actor, name: string, isPaused: boolean): Promise<Schedule> {
    const found = await catalog.find(actor, isPaused ? "manage" : "own", name);
    const nextAtMs = await transaction(store, async (sql) => {
      const row = await lockAutomation(sql, found.id);
      if (!row || isPaused === (row.nextAtMs === null)) return row?.nextAtMs ?? null;
      const nextAtMs = isPaused ? null : (nextDueMs(row, row.nowMs) ?? null);
      await sql.batch([
        setNextDue(sql, row.id, nextAtMs),
        catalog.audit(sql, actor, isPaused ? "pause" : "resume", row),
      ]);
      return nextAtMs;
    });
    return scheduleOf(await catalog.describe(actor, { ...found, nextAtMs }));
  }

  return {
    add: async ({ name, run = RunRequest.create(), ...given }, { caller }): Promise<Schedule> => {
      const nowMs = await readNowMs(store.sql);
      const timing = checkTiming(given, nowMs);
      return scheduleOf(await catalog.add(caller, name, run, { ...timing, nextAtMs: nextDueMs(timing, nowMs) }));
    },
    list: async ({ all }, { caller }) => ({ schedules: (await catalog.list(caller, all)).map(scheduleOf) }),
    get: async ({ name }, { caller }) => scheduleOf(await catalog.get(caller, name)),
    run: async ({ name, key }, { caller }): Promise<Firing> => {
      requireRoom(store);
      const id = await fireNow(parts, await catalog.find(caller, "own", name), checkName("A key", key) || randomId());
      const row = await readFiring(store.sql, id);
      if (!row || row.problem)
        throw new BatonError("conflict", row?.problem ?? `The schedule ${name} has been removed.`);
      return (await viewFirings(store.sql, caller, [row]))[0] as Firing;
    },
    pause: ({ name }, { caller }) => setPaused(caller, name, true),
    resume: ({ name }, { caller }) => setPaused(caller, name, false),
    remove: ({ name }, { caller }) => catalog.remove(caller, name).then((): Empty => ({})),
  };
}

/** A webhook's body comes from strangers, so it gets a session of its own, in the sandbox unless the owner chose. */
function forStrangers(run: RunRequest): RunRequest {
  const session = CreateRequest.create(run.session);
  if (session.resumeSessionId) throw invalid("A trigger starts a new session each time, so it can't continue one.");
  const settings = Settings.create(session.settings);
  settings.permissions ||= "sandboxed";
  return { ...run, session: { ...session, settings } };
}

function checkEvents(events: string[]): string[] {
  checkName("The events together", events.join());
  const wrong = events.find((event) => !isEventName(event));
  if (wrong !== undefined) throw invalid(`"${wrong}" is not an event. One looks like issues, or issues.opened.`);
  return events;
}

export function triggersApi(parts: AutomationParts): Handlers<"triggers"> {
  const { store, address } = parts;
  const catalog = new Catalog("trigger", parts);
  const { perHour } = limits.automation;

  function triggerOf({ id, name, owner, run, events, maxPerHour, firings }: Entry): Trigger {
    return { name, owner, url: address.url + routes.trigger(id), secret: "", run, events, maxPerHour, firings };
  }

  return {
    add: async ({ name, run = RunRequest.create(), events, maxPerHour }, { caller }): Promise<Trigger> => {
      checkWhole("The most sessions in an hour", maxPerHour, perHour.max);
      const secret = randomSecret();
      const columns = {
        secret: store.keys.seal(secret),
        events: checkEvents(events),
        maxPerHour: maxPerHour || perHour.byDefault,
      };
      return { ...triggerOf(await catalog.add(caller, name, forStrangers(run), columns)), secret };
    },
    list: async ({ all }, { caller }) => ({ triggers: (await catalog.list(caller, all)).map(triggerOf) }),
    get: async ({ name }, { caller }) => triggerOf(await catalog.get(caller, name)),
    remove: ({ name }, { caller }) => catalog.remove(caller, name).then((): Empty => ({})),
  };
}
