import { BatonError } from "@baton/protocol";
import { queueOf } from "../session/state.ts";
import {
  type Automation,
  addFiring,
  countSkip,
  type FiringRow,
  lockAutomation,
  readAutomation,
  readDueSchedules,
  readFiring,
  readFirings,
  setNextDue,
} from "../store/automations.ts";
import { readSessions } from "../store/sessions.ts";
import { type Sql, type Store, transaction } from "../store/store.ts";
import { nextDueMs } from "./cron.ts";
import { eachOf, type Launcher } from "./launcher.ts";

interface Parts {
  store: Store;
  launcher: Launcher;
}

/** The schedule's last firing, if its turn has not ended. */
async function findUnfinished(sql: Sql, scheduleId: string): Promise<FiringRow | undefined> {
  const [last] = await readFirings(sql, [scheduleId], 1);
  if (last?.state !== "started") return last?.state === "pending" ? last : undefined;
  const [loaded] = await readSessions(sql, [last.sessionId]);
  return loaded && (loaded.session.turn.open || queueOf(loaded).some(({ held }) => !held)) ? last : undefined;
}

/** Every coordinator tries. The first to lock the row moves its due time on, and the others find nothing due. */
async function fireIfDue({ store, launcher }: Parts, id: string): Promise<void> {
  const schedule = await readAutomation(store.sql, id);
  if (!schedule?.nextAtMs) return;
  const ids = await launcher.idsFor(schedule, "due", String(schedule.nextAtMs));
  const hasFired = await transaction(store, async (sql) => {
    const locked = await lockAutomation(sql, id);
    if (!locked?.nextAtMs || locked.nextAtMs !== schedule.nextAtMs || locked.nextAtMs > locked.nowMs) return false;
    // Counted from now, so that all the times missed in an outage make one firing.
    await setNextDue(sql, id, nextDueMs(locked, locked.nowMs) ?? null);
    const unfinished = await findUnfinished(sql, id);
    if (unfinished) await countSkip(sql, unfinished.id);
    else await addFiring(sql, locked, { ...ids, automationId: id, atMs: locked.nowMs });
    return !unfinished;
  });
  if (hasFired) await launcher.start(ids.id);
}

export async function fireDueSchedules(parts: Parts): Promise<void> {
  await eachOf(await readDueSchedules(parts.store.sql), ({ id }) => fireIfDue(parts, id));
}

/** Resolves to the firing's id. */
export async function fireNow({ store, launcher }: Parts, schedule: Automation, key: string): Promise<string> {
  const ids = await launcher.idsFor(schedule, "asked", key);
  await transaction(store, async (sql) => {
    const locked = await lockAutomation(sql, schedule.id);
    if (!locked) throw new BatonError("not_found", `The schedule ${schedule.name} has been removed.`);
    if (await readFiring(sql, ids.id)) return;
    const unfinished = await findUnfinished(sql, locked.id);
    if (unfinished) {
      const advice = `Wait for it, or end it with \`baton send ${unfinished.sessionId} /stop\`.`;
      throw new BatonError("conflict", `The last run of ${locked.name} is still going on. ${advice}`);
    }
    await addFiring(sql, locked, { ...ids, automationId: locked.id, atMs: locked.nowMs });
  });
  await launcher.start(ids.id);
  return ids.id;
}
