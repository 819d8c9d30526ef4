import type { IncomingMessage, ServerResponse } from "node:http";
import { BatonError, limits } from "@baton/protocol";
import type { Address } from "../address.ts";
import type { Launcher } from "../automation/launcher.ts";
import { type Delivery, isWanted, readDelivery, requireCredential } from "../automation/webhook.ts";
import { readBody, sendJson } from "../http/bodies.ts";
import {
  type Automation,
  addFiring,
  countLastHour,
  lockAutomation,
  readAutomation,
  readFiring,
} from "../store/automations.ts";
import { randomId } from "../store/identity.ts";
import { readDeleted, readHeads } from "../store/sessions.ts";
import { requireRoom, type Sql, type Store, transaction } from "../store/store.ts";

export interface TriggerParts {
  store: Store;
  address: Address;
  launcher: Launcher;
}

const noTrigger = (): BatonError => new BatonError("not_found", "There is no such trigger.");

/** A session's id outlasts its firing's row, and even the session. */
async function hasBeenUsed(sql: Sql, sessionId: string): Promise<boolean> {
  return (await sql.batch([readHeads(sql, [sessionId]), readDeleted(sql, [sessionId])])).flat().length > 0;
}

/** Stores the firing, unless this is a redelivery. One whose session could not start is tried again. */
async function admit(
  sql: Sql,
  id: string,
  ids: { id: string; sessionId: string },
  delivery: Delivery,
): Promise<boolean> {
  const trigger = await lockAutomation(sql, id);
  if (!trigger) throw noTrigger();
  const earlier = await readFiring(sql, ids.id);
  if ((earlier && earlier.state !== "failed") || (await hasBeenUsed(sql, ids.sessionId))) return false;
  const { nowMs: atMs, maxPerHour } = trigger;
  if ((await countLastHour(sql, id, atMs)) >= maxPerHour) {
    throw new BatonError(
      "rate_limited",
      `This trigger has fired its ${maxPerHour} times for the hour. Send it again later.`,
    );
  }
  await addFiring(sql, trigger, { ...ids, automationId: id, atMs, event: delivery.event, body: delivery.body });
  return true;
}

async function fire(
  { store, launcher, address }: TriggerParts,
  trigger: Automation,
  delivery: Delivery,
): Promise<[number, object]> {
  const { event, key = randomId() } = delivery;
  if (!isWanted(event, trigger.events)) {
    return [
      200,
      {
        started: false,
        message: `This trigger doesn't take ${event ? `the event ${event}` : "a request with no event"}.`,
      },
    ];
  }
  requireRoom(store);
  const ids = await launcher.idsFor(trigger, key);
  const session = { sessionId: ids.sessionId, url: `${address.url}/s/${ids.sessionId}` };
  if (!(await transaction(store, (sql) => admit(sql, trigger.id, ids, delivery)))) {
    return [200, { started: false, message: "This was delivered before.", ...session }];
  }
  await launcher.start(ids.id);
  // The cause is for the trigger's owner. The sender may be someone else.
  if ((await readFiring(store.sql, ids.id))?.problem) {
    throw new BatonError("conflict", `No session could start. \`baton trigger show ${trigger.name}\` says why.`);
  }
  return [202, { started: true, ...session }];
}

/** Answers a POST to a trigger's URL. */
export async function serveTrigger(
  parts: TriggerParts,
  id: string,
  request: IncomingMessage,
  response: ServerResponse,
): Promise<void> {
  const { sql, keys } = parts.store;
  requireCredential(request.headers);
  const trigger = /^\w+$/.test(id) ? await readAutomation(sql, id) : undefined;
  if (trigger?.kind !== "trigger") throw noTrigger();
  const body = await readBody(request, limits.automation.maxBodyBytes);
  const delivery = readDelivery(request.headers, body, await keys.open(trigger.secret));
  sendJson(response, ...(await fire(parts, trigger, delivery)));
}
