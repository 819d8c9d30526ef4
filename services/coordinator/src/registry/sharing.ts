import { hasCode, Receipt, type ShareRequest } from "@baton/protocol";
import { type Actor, everyone, requireRight } from "../session/access.ts";
import { type Family, handOver, share, unshare } from "../session/inbox/sharing.ts";
import type { Store } from "../store/store.ts";
import { readSessionsNaming } from "../store/user-removal.ts";
import { requireUser } from "../store/users.ts";
import { lockChildren, requireSession, type SqlTransaction, type Transactor } from "./transactor.ts";

export async function lockFamily(tx: SqlTransaction, id: string): Promise<Family> {
  return [requireSession(tx, id), ...(await lockChildren(tx, id))];
}

export async function changeShare(
  transactor: Transactor,
  actor: Actor,
  verb: "share" | "unshare",
  request: ShareRequest,
): Promise<Receipt> {
  const { sessionId, write } = request;
  const user = request.user.toLowerCase();
  const { message, log } = await transactor.change({
    ids: [sessionId],
    async decide(tx) {
      const family = await lockFamily(tx, sessionId);
      const [{ session }] = family;
      requireRight(actor, "own", session);
      if (user !== everyone && (user || verb === "share")) await requireUser(tx.sql, user);
      return {
        message: verb === "share" ? share(family, { user, write }, tx.fleet) : unshare(family, user),
        log: session.log,
      };
    },
  });
  // An attempt that has ended is a session of its own, with a copy of the shares. One that runs is still a subagent.
  for (const attempt of log.attempts ?? []) {
    await changeShare(transactor, actor, verb, { ...request, sessionId: attempt.sessionId }).catch((error) => {
      if (!hasCode(error, "not_found", "conflict")) throw error;
    });
  }
  return Receipt.create({ sessionId, message, after: log.head });
}

/** Gives a user's sessions to `heir`, and ends the user's shares of others. Resolves to how many changed hands. */
export async function handOverSessions(
  { sql }: Store,
  transactor: Transactor,
  userId: string,
  heir: Actor,
): Promise<number> {
  const one = (id: string): Promise<boolean> =>
    transactor.change({
      ids: [id],
      decide: async (tx) => tx.sessions.has(id) && handOver(await lockFamily(tx, id), userId, heir, tx),
    });
  let count = 0;
  // A request that was under way as the tokens ended may add a session meanwhile.
  for (let ids = await readSessionsNaming(sql, userId); ids.length > 0; ids = await readSessionsNaming(sql, userId)) {
    // A few at a time, since each batch holds up placement.
    while (ids.length > 0) count += (await Promise.all(ids.splice(0, 32).map(one))).filter(Boolean).length;
  }
  return count;
}
