import {
  Action,
  type Audience,
  CreateRequest,
  type Empty,
  hasCode,
  limits,
  type Receipt,
  Rewind,
  type SendRequest,
  type Session,
  type ShareRequest,
  type UsageReport,
} from "@baton/protocol";
import { type Input, isUnknownCommand, parseInput } from "@baton/transcript";
import { type Feeds, newsOf } from "../feeds/feeds.ts";
import { Page } from "../feeds/page.ts";
import { watch, watchTurn, watchUntilIdle } from "../feeds/watch.ts";
import type { AskAudience } from "../link/audience.ts";
import { announceRevocation, type RevocationParts } from "../link/membership.ts";
import type { SnapshotParts } from "../link/snapshots.ts";
import { restoreFromSnapshot } from "../link/snapshots.ts";
import { withCurrentCalls } from "../monitoring/current-calls.ts";
import type { Budgets } from "../registry/budgets.ts";
import type { History } from "../registry/history.ts";
import type { Registry } from "../registry/registry.ts";
import { changeShare } from "../registry/sharing.ts";
import type { Transactor } from "../registry/transactor.ts";
import { type Actor, may } from "../session/access.ts";
import { checkName, checkTimeZone, invalid } from "../session/checks.ts";
import { maxSeq, readLog } from "../store/log.ts";
import { readSessions } from "../store/sessions.ts";
import { readUsage } from "../store/usage.ts";
import { type AuthoriseParts, authoriseStream } from "./authorise.ts";
import type { Call, Handlers } from "./call.ts";
import { type ListParts, list } from "./list.ts";
import { answerPs } from "./processes.ts";

export interface SessionsParts extends AuthoriseParts, RevocationParts, SnapshotParts, ListParts {
  feeds: Feeds;
  askAudience: AskAudience;
  bus: RevocationParts["bus"];
  registry: Registry;
  history: History;
  budgets: Budgets;
  transactor: Transactor;
}

async function inputOf({ sessionId, text, attachments }: SendRequest, registry: Registry): Promise<Input> {
  const input = parseInput(text, isUnknownCommand(text) ? await registry.get(sessionId) : undefined);
  if (attachments.length === 0) return input;
  const kind = "action" in input ? input.action.kind : undefined;
  if (kind?.$case !== "say") throw invalid("Attachments go with a message, not with this command.");
  return { action: { kind: { $case: "say", value: { ...kind.value, attachments } } } };
}

export function sessionsApi(parts: SessionsParts): Handlers<"sessions"> {
  const { store, registry, history, feeds, transactor } = parts;
  const { sql } = store;

  /** Tries again after looking for a snapshot, if the session to resume is not in the registry. */
  async function resuming<Result>(
    create: CreateRequest | undefined,
    { userId }: Actor,
    attempt: () => Promise<Result>,
  ): Promise<Result> {
    try {
      return await attempt();
    } catch (error) {
      const id = create?.resumeSessionId ?? "";
      if (!hasCode(error, "not_found") || !/^[0-9a-f]{20}$/.test(id)) throw error;
      await restoreFromSnapshot(parts, id, userId);
      return attempt();
    }
  }

  async function submit(id: string, key: string, input: Input, { caller: actor, traceparent }: Call): Promise<Receipt> {
    const kind = "action" in input ? input.action.kind : undefined;
    if (kind?.$case === "rewind" || kind?.$case === "fork") await registry.authorise(actor, "own", id);
    if (kind?.$case === "processes") return answerPs(parts, id, kind.value, actor);
    if (kind?.$case === "rewind") return history.rewind(id, key, kind.value);
    if (kind?.$case !== "fork") return (await registry.submit({ id }, key, input, { actor, traceparent })).receipt;
    const fork = await history.fork(
      id,
      { ...kind.value, sessionId: id, session: CreateRequest.create({ key }) },
      actor,
    );
    const message = `Forked session ${fork.id} from ${fork.turn === 0 ? "the start" : `the end of turn ${fork.turn}`}.`;
    return { sessionId: fork.id, itemId: "", after: fork.head, message };
  }

  async function share(verb: "share" | "unshare", request: ShareRequest, caller: Actor): Promise<Receipt> {
    const receipt = await changeShare(transactor, caller, verb, request);
    await announceRevocation(parts);
    return receipt;
  }

  return {
    create: (request, { caller }) =>
      resuming(request, caller, async () => registry.create(await registry.target(caller, request), caller)),
    send: async (request, call) => submit(request.sessionId, request.key, await inputOf(request, registry), call),
    act: ({ sessionId, key, action = Action.create() }, call) => submit(sessionId, key, { action }, call),
    get: async ({ sessionId }) => (await withCurrentCalls(sql, [await registry.get(sessionId)]))[0] as Session,
    explain: ({ sessionId }) => registry.explain(sessionId),
    planRewind: ({ sessionId, rewind = Rewind.create() }) => history.planRewind(sessionId, rewind),
    fork: (request, { caller }) => history.fork(request.sessionId, request, caller),
    import: (request) => registry.import(request.sessionId, request),
    list: (request, { caller }) => list(parts, request, caller),
    getAudience: async ({ sessionIds }, { caller }): Promise<Audience> => {
      checkName("The ids together", sessionIds.join(), limits.maxListPage * 21);
      if (sessionIds.length > limits.maxListPage) throw invalid(`Name at most ${limits.maxListPage} sessions.`);
      const readable = (await readSessions(sql, sessionIds)).filter(({ session }) =>
        may(caller, "read", session.access),
      );
      return parts.askAudience({ sessionIds: readable.map(({ session }) => session.id) });
    },
    watchList: (_, { caller, signal }) => feeds.watchList(caller.userId, signal),
    share: (request, { caller }) => share("share", request, caller),
    unshare: (request, { caller }) => share("unshare", request, caller),

    async *run(request, { caller, signal, traceparent, connection }): AsyncGenerator<Page> {
      const { receipt, edit } = await resuming(request.session, caller, () =>
        registry.run(request, caller, { traceparent }),
      );
      if (request.detach) return yield Page.ofSession(newsOf(edit).session, parts.clock.now());
      if (edit.session.access.owner !== caller.userId)
        await authoriseStream(parts, { caller, signal }, "read", receipt.sessionId);
      const recent = edit.records;
      const feed = await feeds.open(receipt.sessionId, connection, newsOf(edit), recent.length > 0);
      try {
        yield* watchTurn({ sql, feed, signal, recent, after: receipt.after }, receipt.itemId, request.after);
      } finally {
        feeds.close(receipt.sessionId, connection);
      }
    },

    async *watch({ sessionId: id, after, untilIdle }, { signal, connection }): AsyncGenerator<Page> {
      const feed = await feeds.open(id, connection);
      try {
        yield* (untilIdle ? watchUntilIdle : watch)({ sql, feed, signal, after });
      } finally {
        feeds.close(id, connection);
      }
    },

    read: async ({ sessionId: id, after, before }): Promise<Page> => {
      const through = Math.min(before > 0 ? before - 1 : maxSeq, maxSeq);
      return new Page(await readLog(sql, id, { after: Math.min(after, maxSeq), through, newest: before > 0 }));
    },

    delete: async ({ sessionId }, { caller }): Promise<Empty> => {
      await registry.delete(sessionId, caller);
      return {};
    },

    usage: async (request, { caller }): Promise<UsageReport> => {
      checkTimeZone(request.timeZone);
      const sessionId = request.sessionId && (await registry.authorise(caller, "read", request.sessionId));
      const rows = await readUsage(sql, { ...request, sessionId }, caller);
      return { rows, budgets: sessionId ? undefined : await parts.budgets.status(caller) };
    },
  };
}
