import {
  BatonError,
  type ChannelClaim,
  type ChannelCommit,
  ChannelLease,
  type ChannelState,
  Chat,
  CreateRequest,
  Incoming,
  limits,
  Outgoing,
  type RedeemRequest,
} from "@baton/protocol";
import { type ChannelRow, spendCode } from "./channels.ts";
import { hexOf, jsonOf } from "./parameters.ts";
import { nowMs, type Query, type Sql, type Store } from "./store.ts";

export function claimChannels(sql: Sql, claim: ChannelClaim, tokenId: string, leaseMs: number): Query<ChannelLease> {
  const { runner, starting, held } = claim;
  const running = held.map(({ channelId, epoch }) => `${channelId} ${epoch}`);
  return sql`
    update channels set runner = ${runner}, runner_token_id = ${tokenId},
      leased_until_ms = ${nowMs(sql)} + ${leaseMs}::float8,
      epoch = epoch + (runner <> ${runner} or id || ' ' || epoch <> all(${running}::text[]))::int
    where runner = ${runner} or leased_until_ms < ${nowMs(sql)} or (${starting} and runner_token_id = ${tokenId})
    returning id as channel_id, epoch`;
}

export async function releaseChannels(sql: Sql, runner: string): Promise<void> {
  await sql`update channels set runner = '', leased_until_ms = 0, epoch = epoch + 1 where runner = ${runner}`;
}

/** Runs `work` in a transaction during which the lease can't change hands. */
export async function underLease<Result>(
  store: Store,
  lease: ChannelLease | undefined,
  work: (sql: Sql, channel: ChannelRow) => Promise<Result>,
): Promise<Result> {
  const { channelId, epoch } = lease ?? ChannelLease.create();
  if (channelId.includes("\0")) throw new BatonError("invalid", "A channel's id holds no NUL.");
  const { result } = await store.sql.begin(async (sql) => {
    const [channel] = await sql<ChannelRow[]>`
      select * from channels where id = ${channelId} and epoch = ${epoch}::bigint for update`;
    if (!channel) throw new BatonError("not_held", "The channel has changed, or another coordinator runs it now.");
    return { result: await work(sql, channel) };
  });
  return result;
}

export async function loadChannel(sql: Sql, channel: ChannelRow): Promise<ChannelState> {
  const { id, name, platform, account, token, apiUrl, cursor, noticedAtMs } = channel;
  const [chats, inbox, outbox] = await Promise.all([
    sql`select chat from channel_chats where channel_id = ${id}`,
    sql`select message from channel_inbox where channel_id = ${id} and message is not null order by position`,
    sql`select message from channel_outbox where channel_id = ${id} order by position`,
  ]);
  return {
    name,
    cursor,
    noticedAtMs,
    login: { platform, account, token, apiUrl },
    session: CreateRequest.decode(channel.session),
    chats: chats.map(({ chat }) => Chat.decode(chat)),
    inbox: inbox.map(({ message }) => Incoming.decode(message)),
    outbox: outbox.map(({ message }) => Outgoing.decode(message)),
  };
}

async function storeReceived(sql: Sql, channelId: string, received: readonly Incoming[]): Promise<string[]> {
  if (received.length === 0) return [];
  const rows = received.map((one) => ({ id: one.id, chat: one.chatId, message: hexOf(Incoming.encode(one).finish()) }));
  await sql`
    delete from channel_inbox
    where channel_id = ${channelId} and message is null and at_ms < (select ${nowMs(sql)} - ${limits.chatMessageIdMs}::float8)`;
  await sql`
    insert into channel_inbox (channel_id, id, chat_id, message, at_ms)
    select ${channelId}, id, chat, message, ${nowMs(sql)}
    from json_to_recordset(${jsonOf(sql, rows)}) given (id text, chat text, message bytea)
    on conflict do nothing`;
  const unhandled = await sql`
    select id from channel_inbox
    where channel_id = ${channelId} and id = any(${received.map(({ id }) => id)}::text[]) and message is not null`;
  return unhandled.map(({ id }) => id);
}

/** Returns the ids of the received messages that have yet to be handled. */
export async function commitChannel(sql: Sql, channel: ChannelRow, commit: ChannelCommit): Promise<string[]> {
  const { id } = channel;
  const { cursor = channel.cursor, noticedAtMs = channel.noticedAtMs, failing = channel.failing } = commit;
  const { error, handledIds, finishedPositions } = commit;
  await Promise.all([
    sql`update channels set cursor = ${cursor}, noticed_at_ms = ${noticedAtMs}, failing = ${failing} where id = ${id}`,
    error && sql`update channels set last_error = ${error}, last_error_at_ms = ${nowMs(sql)} where id = ${id}`,
    ...commit.chats.map(
      (chat) => sql`
        update channel_chats set chat = ${Chat.encode(chat).finish()} where channel_id = ${id} and id = ${chat.id}`,
    ),
    ...commit.outbox.map(
      (message) => sql`
        insert into channel_outbox (channel_id, position, chat_id, message)
        values (${id}, ${message.position}, ${message.chatId}, ${Outgoing.encode(message).finish()})
        on conflict (channel_id, position) do update set message = excluded.message`,
    ),
    finishedPositions.length > 0 &&
      sql`delete from channel_outbox where channel_id = ${id} and position = any(${finishedPositions}::int[])`,
    handledIds.length > 0 &&
      sql`update channel_inbox set message = null where channel_id = ${id} and id = any(${handledIds}::text[])`,
  ]);
  return storeReceived(sql, id, commit.received);
}

/** The only way in which a chat comes to exist. True if it now does. */
export async function pairChat(sql: Sql, channelId: string, request: RedeemRequest): Promise<boolean> {
  const { code, messageId, chat = Chat.create() } = request;
  const known = await sql`select from channel_chats where channel_id = ${channelId} and id = ${chat.id}`;
  if (known.count > 0) return true;
  if (!(await spendCode(sql, channelId, code, chat.id))) return false;
  await sql`insert into channel_chats (channel_id, id, chat) values (${channelId}, ${chat.id}, ${Chat.encode(chat).finish()})`;
  await sql`
    insert into channel_inbox (channel_id, id, chat_id, at_ms) values (${channelId}, ${messageId}, ${chat.id}, ${nowMs(sql)})
    on conflict do nothing`;
  return true;
}
