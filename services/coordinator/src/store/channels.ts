import { type BotLogin, type Channel, Chat, CreateRequest, limits } from "@baton/protocol";
import { randomId, sha256 } from "./identity.ts";
import type { channels } from "./schema-channels.ts";
import { nowMs, type Sql } from "./store.ts";

export type ChannelRow = typeof channels.$inferSelect;

export async function listChannels(sql: Sql): Promise<Channel[]> {
  const rows = await sql<(Omit<ChannelRow, "token"> & { held: boolean; chats: Uint8Array[]; unsent: number })[]>`
    select name, platform, account, session, failing, last_error, last_error_at_ms,
      leased_until_ms > ${nowMs(sql)} as held,
      array(select chat from channel_chats where channel_id = c.id order by id) as chats,
      (select count(*)::int from channel_outbox where channel_id = c.id) as unsent
    from channels c order by name`;
  return rows.map(({ name, platform, account, lastError, lastErrorAtMs, unsent, ...row }) => ({
    name,
    platform,
    account,
    lastError,
    lastErrorAtMs,
    unsent,
    state: row.held ? (row.failing ? "failing" : "online") : "offline",
    session: CreateRequest.decode(row.session),
    chats: row.chats.map((bytes) => {
      const { id, name, sessionId, muted } = Chat.decode(bytes);
      return { id, name, sessionId, muted };
    }),
  }));
}

/** False if the name or the account belongs to another channel. */
export async function saveChannel(sql: Sql, name: string, login: BotLogin, request: CreateRequest): Promise<boolean> {
  const { platform, account, token, apiUrl } = login;
  const session = CreateRequest.encode(request).finish();
  const replaced = await sql`
    update channels set token = ${token}, api_url = ${apiUrl}, session = ${session}, failing = false, epoch = epoch + 1
    where name = ${name} and platform = ${platform} and account = ${account}`;
  if (replaced.count > 0) return true;
  const added = await sql`
    insert into channels (id, name, platform, account, token, api_url, session, noticed_at_ms)
    values (${randomId()}, ${name}, ${platform}, ${account}, ${token}, ${apiUrl}, ${session}, ${nowMs(sql)})
    on conflict do nothing`;
  return added.count > 0;
}

export async function deleteChannel(sql: Sql, name: string): Promise<void> {
  await sql`delete from channels where name = ${name}`;
}

/** Call it in a transaction. The new epoch stops the runner from storing another message of the chat. */
export async function deleteChat(sql: Sql, name: string, chatId: string): Promise<void> {
  const [channel] = await sql`update channels set epoch = epoch + 1 where name = ${name} returning id`;
  if (!channel) return;
  await sql`delete from channel_chats where channel_id = ${channel.id} and id = ${chatId}`;
  for (const table of ["channel_inbox", "channel_outbox"]) {
    await sql`delete from ${sql(table)} where channel_id = ${channel.id} and chat_id = ${chatId}`;
  }
}

/** Returns when it expires. */
export async function saveCode(sql: Sql, name: string, code: string): Promise<number> {
  await sql`delete from channel_codes where expires_at_ms < ${nowMs(sql)}`;
  const [row] = await sql`
    insert into channel_codes (channel_id, hash, expires_at_ms)
    select id, ${sha256(code)}, ${nowMs(sql)} + ${limits.pairingCodeMs}::float8 from channels where name = ${name}
    returning expires_at_ms`;
  return row?.expiresAtMs ?? 0;
}

/** Uses the code up, or counts a wrong guess against each of the channel's codes. */
export async function spendCode(sql: Sql, channelId: string, code: string, sender: string): Promise<boolean> {
  const open = sql`
    channel_id = ${channelId} and expires_at_ms > ${nowMs(sql)}
    and cardinality(guessers) < ${limits.pairingGuesses.all}
    and cardinality(array_positions(guessers, ${sender}::text)) < ${limits.pairingGuesses.sender}`;
  const spent = await sql`delete from channel_codes where ${open} and hash = ${sha256(code)}`;
  if (spent.count === 0) await sql`update channel_codes set guessers = guessers || ${sender}::text where ${open}`;
  return spent.count > 0;
}
