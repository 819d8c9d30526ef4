import {
  BatonError,
  type ChannelClaim,
  type ChannelCommit,
  ChannelLease,
  type ChannelState,
  Chat,
  type ChatLogin,
  CreateRequest,
  Incoming,
  limits,
  Outgoing,
  type RedeemRequest,
} from "@baton/protocol";
import { and, eq, gt, isNotNull, isNull, lt, ne, or, sql as template } from "drizzle-orm";
import { writeAudit } from "./audit.ts";
import { type ChannelRow, nextEpoch, spendCode } from "./channels.ts";
import { issueCredential, revokeChatLogins } from "./credentials.ts";
import { anyOf, db, listOf, nowMs, type Query, renamed, run, type Sql } from "./database/query.ts";
import { transaction } from "./database/transaction.ts";
import type { Keyring } from "./keys/keyring.ts";
import { channelChats, channelInbox, channelOutbox, channels } from "./schema-channels.ts";
import type { Store } from "./store.ts";

export function claimChannels(sql: Sql, claim: ChannelClaim, tokenId: string, leaseMs: number): Query<ChannelLease> {
  const { runner, starting, held } = claim;
  const running = held.map(({ channelId, epoch }) => `${channelId} ${epoch}`);
  const isNewToRunner = or(
    ne(channels.runner, runner),
    template`${channels.id} || ' ' || ${channels.epoch} <> all(${listOf(running)})`,
  );
  const isClaimable = or(
    eq(channels.runner, runner),
    lt(channels.leasedUntilMs, nowMs),
    // No lease is this long, unless the clock was set back.
    gt(channels.leasedUntilMs, template`${nowMs} + ${2 * leaseMs}`),
    starting ? eq(channels.runnerTokenId, tokenId) : undefined,
  );
  return run(
    sql,
    db
      .update(channels)
      .set({
        runner,
        runnerTokenId: tokenId,
        leasedUntilMs: template`${nowMs} + ${leaseMs}`,
        epoch: template`${channels.epoch} + ${isNewToRunner}::int`,
      })
      .where(isClaimable)
      .returning({ channelId: renamed(channels.id, "channelId"), epoch: channels.epoch }),
  );
}

export async function releaseChannels(sql: Sql, runner: string): Promise<void> {
  const released = { runner: "", leasedUntilMs: 0, epoch: nextEpoch };
  await run(sql, db.update(channels).set(released).where(eq(channels.runner, runner)));
}

/** Runs `work` in a transaction during which the lease can't change hands. */
export async function underLease<Result>(
  store: Store,
  lease: ChannelLease | undefined,
  work: (sql: Sql, channel: ChannelRow) => Promise<Result>,
): Promise<Result> {
  const { channelId, epoch } = lease ?? ChannelLease.create();
  if (channelId.includes("\0")) throw new BatonError("invalid", "A channel's id holds no NUL.");
  return transaction(store, async (sql) => {
    const [channel] = await run(sql, db.select().from(channels).where(eq(channels.id, channelId)).for("update"));
    if (channel?.epoch !== epoch) {
      throw new BatonError("not_held", "The channel has changed, or another coordinator runs it now.");
    }
    return work(sql, channel);
  });
}

type ChatRow = typeof channelChats.$inferSelect;

const isUnhandled = isNotNull(channelInbox.message);

/** The place that a channel names is its owner's choice. Other users' chats take only its settings. */
async function logInChat(
  sql: Sql,
  channel: ChannelRow,
  { id: chatId, userId, role }: Pick<ChatRow, "id" | "userId" | "role">,
): Promise<ChatLogin> {
  const { secret } = await issueCredential(
    { sql },
    { kind: "chat", name: channel.id, userId, role, tokenId: channel.runnerTokenId },
  );
  const session = CreateRequest.decode(channel.session);
  const { settings, platform, busyMode } = session;
  return {
    chatId,
    user: userId,
    secret,
    session: userId === channel.owner ? session : CreateRequest.create({ settings, platform, busyMode }),
  };
}

export async function loadChannel(sql: Sql, channel: ChannelRow, keys: Keyring): Promise<ChannelState> {
  const { id, name, platform, account, token, apiUrl, cursor, noticedAtMs } = channel;
  const isWaiting = and(eq(channelInbox.channelId, id), isUnhandled);
  const [chats, inbox, outbox] = await sql.batch([
    run(sql, db.select().from(channelChats).where(eq(channelChats.channelId, id))),
    run(sql, db.select().from(channelInbox).where(isWaiting).orderBy(channelInbox.position)),
    run(sql, db.select().from(channelOutbox).where(eq(channelOutbox.channelId, id)).orderBy(channelOutbox.position)),
    revokeChatLogins(sql, id),
  ]);
  const chatLogins: ChatLogin[] = [];
  for (const chat of chats) chatLogins.push(await logInChat(sql, channel, chat));
  return {
    chatLogins,
    name,
    cursor,
    noticedAtMs,
    login: { platform, account, token: await keys.open(token), apiUrl },
    session: CreateRequest.decode(channel.session),
    chats: chats.map(({ chat }) => Chat.decode(chat)),
    inbox: inbox.flatMap(({ message }) => (message ? [Incoming.decode(message)] : [])),
    outbox: outbox.map(({ message }) => Outgoing.decode(message)),
  };
}

function addToInbox(sql: Sql, row: Omit<typeof channelInbox.$inferInsert, "atMs">): Query {
  const stamped = { ...row, atMs: nowMs };
  return run(sql, db.insert(channelInbox).values(stamped).onConflictDoNothing());
}

async function storeReceived(sql: Sql, channelId: string, received: readonly Incoming[]): Promise<string[]> {
  if (received.length === 0) return [];
  const inChannel = eq(channelInbox.channelId, channelId);
  // The subquery reads the clock once, so that the index on age applies.
  const isOld = lt(channelInbox.atMs, template`(select ${nowMs} - ${limits.chatMessageIdMs})`);
  await sql.batch([
    run(sql, db.delete(channelInbox).where(and(inChannel, isNull(channelInbox.message), isOld))),
    ...received.map((one) =>
      addToInbox(sql, { channelId, id: one.id, chatId: one.chatId, message: Incoming.encode(one).finish() }),
    ),
  ]);
  const ids = received.map(({ id }) => id);
  const isWaiting = and(inChannel, anyOf(channelInbox.id, ids), isUnhandled);
  const waiting = await run(sql, db.select({ id: channelInbox.id }).from(channelInbox).where(isWaiting));
  return waiting.map(({ id }) => id);
}

const isChat = (channelId: string, id: string): ReturnType<typeof and> =>
  and(eq(channelChats.channelId, channelId), eq(channelChats.id, id));

function saveOutgoing(sql: Sql, channelId: string, outgoing: Outgoing): Query {
  const { position, chatId } = outgoing;
  const message = Outgoing.encode(outgoing).finish();
  return run(
    sql,
    db
      .insert(channelOutbox)
      .values({ channelId, position, chatId, message })
      .onConflictDoUpdate({ target: [channelOutbox.channelId, channelOutbox.position], set: { message } }),
  );
}

/** Returns the ids of the received messages that have yet to be handled. */
export async function commitChannel(sql: Sql, channel: ChannelRow, commit: ChannelCommit): Promise<string[]> {
  const { id } = channel;
  const { cursor = channel.cursor, noticedAtMs = channel.noticedAtMs, failing = channel.failing, error } = commit;
  // Each user's notices have their own pace.
  const progress = {
    cursor,
    noticedAtMs: Math.max(noticedAtMs, channel.noticedAtMs),
    failing,
    ...(error && { lastError: error, lastErrorAtMs: nowMs }),
  };
  const isSent = and(eq(channelOutbox.channelId, id), anyOf(channelOutbox.position, commit.finishedPositions));
  const isHandled = and(eq(channelInbox.channelId, id), anyOf(channelInbox.id, commit.handledIds));
  await sql.batch([
    run(sql, db.update(channels).set(progress).where(eq(channels.id, id))),
    ...commit.chats.map((chat) => {
      const changed = { chat: Chat.encode(chat).finish() };
      return run(sql, db.update(channelChats).set(changed).where(isChat(id, chat.id)));
    }),
    ...commit.outbox.map((outgoing) => saveOutgoing(sql, id, outgoing)),
    run(sql, db.delete(channelOutbox).where(isSent)),
    run(sql, db.update(channelInbox).set({ message: null }).where(isHandled)),
  ]);
  return storeReceived(sql, id, commit.received);
}

/** Adds the chat if its pairing code is right. Gives a login if the chat is paired, now or from before. */
export async function pairChat(sql: Sql, channel: ChannelRow, request: RedeemRequest): Promise<ChatLogin | undefined> {
  const { code, messageId, chat = Chat.create() } = request;
  const channelId = channel.id;
  const [known] = await run(sql, db.select().from(channelChats).where(isChat(channelId, chat.id)));
  if (known) return logInChat(sql, channel, known);
  const maker = await spendCode(sql, channelId, code, chat.id);
  if (!maker) return undefined;
  const row = { ...maker, channelId, id: chat.id, chat: Chat.encode(chat).finish() };
  await run(sql, db.insert(channelChats).values(row));
  await addToInbox(sql, { channelId, id: messageId, chatId: chat.id });
  await writeAudit(sql, {
    userId: maker.userId,
    action: "channel.pair",
    target: channel.name,
    detail: `chat ${chat.id}`,
  });
  return logInChat(sql, channel, row);
}
