import { type Audience, limits, sightOf } from "@baton/protocol";
import { backoffMs, type Clock, type Random } from "@baton/runtime";
import type { Address } from "../address.ts";
import type { AskAudience } from "../link/audience.ts";
import type { Alert } from "../session/alerts.ts";
import type { SessionState } from "../session/state.ts";
import {
  claimNotifications,
  deleteNotification,
  type NotificationRow,
  type NotifierRow,
  noteDelivery,
  postponeNotification,
  readNotifiersWithDueWork,
} from "../store/notifications.ts";
import { readSessions } from "../store/sessions.ts";
import type { Store } from "../store/store.ts";
import { findActor } from "../store/users.ts";
import { messageOfAlert } from "./message.ts";
import { post, type Receiver } from "./post.ts";

interface Parts {
  store: Store;
  clock: Clock;
  random: Random;
  address: Address;
  askAudience: AskAudience;
  onError(error: unknown): void;
}

const { timeoutMs, backoff, maxTries } = limits.notifications;
const batchSize = 50;
/** After this, another coordinator sends what one that died had claimed. */
const leaseMs = timeoutMs + 5000;
/** How often an alert about a watched session is judged again, in case the watcher has left. */
const recheckMs = 2000;

const endingVerdicts = { seen: "drop", unseen: "send", unknown: "wait" } as const;

/** An ending is sent unless a watcher saw it, and a call that waits is sent once nobody is watching. */
export function verdictOn(
  { event, sessionId, callId, seq = 0 }: Alert,
  session: Pick<SessionState, "turn"> | undefined,
  audience: Audience,
): "send" | "wait" | "drop" {
  if (!sessionId) return "send";
  if (event !== "needs_input") return endingVerdicts[sightOf(audience, sessionId, seq)];
  if (!session?.turn.pending.some((call) => call.callId === callId)) return "drop";
  return audience.watchedIds.includes(sessionId) ? "wait" : "send";
}

export async function receiverOf({ sql, keys }: Store, { url, secret, owner, role }: NotifierRow): Promise<Receiver> {
  const isTrusted = role === "operator" && (await findActor(sql, owner))?.role === "operator";
  return { url: new URL(await keys.open(url)), secret: await keys.open(secret), isTrusted };
}

/** Sends stored notifications, each at least once. Every coordinator runs one. */
export class Outbox {
  readonly #parts: Parts;
  /** Notifiers that are being sent to. Each goes at its own pace, so a slow one delays no other. */
  readonly #busyIds = new Set<string>();

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  async sendDue(): Promise<void> {
    for (const notifier of await readNotifiersWithDueWork(this.#parts.store.sql)) {
      if (this.#busyIds.has(notifier.id)) continue;
      this.#busyIds.add(notifier.id);
      this.#sendBatch(notifier)
        .catch(this.#parts.onError)
        .finally(() => this.#busyIds.delete(notifier.id));
    }
  }

  async #sendBatch(notifier: NotifierRow): Promise<void> {
    const { store, askAudience } = this.#parts;
    const { sql } = store;
    const rows = await claimNotifications(sql, notifier.id, batchSize, leaseMs);
    if (rows.length === 0) return;
    // One that has been tried was unseen when it happened, whoever watches now.
    const unjudged = rows.filter(({ tries }) => tries === 0).map(({ sessionId }) => sessionId);
    const audience = await askAudience({ sessionIds: unjudged });
    const loaded = await readSessions(
      sql,
      rows.map(({ sessionId }) => sessionId),
    );
    const sessions = new Map(loaded.map(({ session }) => [session.id, session]));
    const receiver = await receiverOf(store, notifier);
    const handle = async (row: NotificationRow): Promise<unknown> => {
      const alert: Alert = JSON.parse(row.alert);
      const verdict = verdictOn(alert, sessions.get(row.sessionId), audience);
      if (verdict === "send") return this.#send(row, alert, receiver);
      return verdict === "drop"
        ? deleteNotification(sql, row.id)
        : postponeNotification(sql, row.id, recheckMs, row.tries);
    };
    await Promise.all(rows.map(handle));
  }

  async #send({ id, notifierId, tries }: NotificationRow, alert: Alert, receiver: Receiver): Promise<void> {
    const { store, clock, random, address } = this.#parts;
    const { sql } = store;
    const failure = await post(receiver, id, messageOfAlert(alert, address.url), clock.now());
    if (failure && tries + 1 < maxTries) {
      const delayMs = Math.max(failure.waitMs, backoffMs(backoff, tries, random.fraction()));
      await postponeNotification(sql, id, delayMs, tries + 1);
    } else await deleteNotification(sql, id);
    await noteDelivery(sql, notifierId, failure?.problem ?? "");
  }
}
