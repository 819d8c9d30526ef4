import { BatonError, type Empty, limits, type Notifier } from "@baton/protocol";
import type { Clock } from "@baton/runtime";
import type { Address } from "../address.ts";
import { newSigningSecret, testMessage } from "../notifications/message.ts";
import { receiverOf } from "../notifications/outbox.ts";
import { checkUrl, post } from "../notifications/post.ts";
import type { Actor } from "../session/access.ts";
import { writeAudit } from "../store/audit.ts";
import { randomId } from "../store/identity.ts";
import {
  deleteNotifier,
  insertNotifier,
  listNotifiers,
  type NotifierRow,
  noteDelivery,
} from "../store/notifications.ts";
import { type Store, transaction } from "../store/store.ts";
import type { Handlers } from "./call.ts";

export interface NotifiersParts {
  store: Store;
  address: Address;
  clock: Clock;
}

interface Opened {
  row: NotifierRow & { unsent: number };
  url: URL;
}

const { maxNotifiers } = limits.notifications;

function viewOf({ row: { id, unsent, triedAtMs, problem }, url }: Opened): Notifier {
  return { id, origin: url.origin, secret: "", unsent, triedAtMs, problem };
}

export function notifiersApi({ store, address, clock }: NotifiersParts): Handlers<"notifiers"> {
  const { keys } = store;

  async function listOwn({ userId }: Actor): Promise<Opened[]> {
    const rows = await listNotifiers(store.sql, userId);
    return Promise.all(rows.map(async (row) => ({ row, url: new URL(await keys.open(row.url)) })));
  }

  async function find(actor: Actor, given: string): Promise<Opened> {
    const href = URL.parse(given)?.href;
    const matches = (await listOwn(actor)).filter(
      ({ row, url }) => url.href === href || (given && row.id.startsWith(given)),
    );
    const [match, other] = matches;
    if (!match) throw new BatonError("not_found", "You have no such notifier. `baton notify list` shows their ids.");
    if (other)
      throw new BatonError("invalid", `Several notifiers match: ${matches.map(({ row }) => row.id).join(", ")}.`);
    return match;
  }

  return {
    add: async (request, { caller }): Promise<Notifier> => {
      const { userId, role } = caller;
      const url = await checkUrl(request.url, role === "operator");
      const own = await listOwn(caller);
      if (own.some((other) => other.url.href === url.href))
        throw new BatonError("conflict", "That URL is notified already.");
      if (own.length >= maxNotifiers)
        throw new BatonError("conflict", `A user may have ${maxNotifiers} notifiers. Remove one first.`);
      const [id, secret] = [randomId(), newSigningSecret()];
      await transaction(store, (sql) =>
        sql.batch([
          insertNotifier(sql, { id, owner: userId, role, url: keys.seal(url.href), secret: keys.seal(secret) }),
          writeAudit(sql, { userId, action: "notifier.add", target: id, detail: url.origin }),
        ]),
      );
      return { id, origin: url.origin, secret, unsent: 0, triedAtMs: 0, problem: "" };
    },
    list: async (_, { caller }) => ({ notifiers: (await listOwn(caller)).map(viewOf) }),
    test: async ({ id }, { caller }): Promise<Empty> => {
      const { row, url } = await find(caller, id);
      const nowMs = clock.now();
      const failure = await post(await receiverOf(store, row), randomId(), testMessage(address.url, nowMs), nowMs);
      await noteDelivery(store.sql, row.id, failure?.problem ?? "");
      if (failure) throw new BatonError("conflict", `${url.origin} did not take the test. ${failure.problem}`);
      return {};
    },
    remove: async ({ id }, { caller }): Promise<Empty> => {
      const { row, url } = await find(caller, id);
      const entry = { userId: caller.userId, action: "notifier.remove", target: row.id, detail: url.origin };
      await transaction(store, (sql) => sql.batch([deleteNotifier(sql, row.id), writeAudit(sql, entry)]));
      return {};
    },
  };
}
