import { type BotLogin, type Channel, Chat, CreateRequest, limits } from "@baton/protocol";
import { and, eq, getTableColumns, gt, lt, type SQL, sql as template } from "drizzle-orm";
import type { PgColumn } from "drizzle-orm/pg-core";
import type { Actor } from "../session/access.ts";
import { revokeChatLogins } from "./credentials.ts";
import { db, nowMs, run, type Sql } from "./database/query.ts";
import { transaction } from "./database/transaction.ts";
import { randomId, sha256 } from "./identity.ts";
import { channelChats, channelCodes, channelInbox, channelOutbox, channels } from "./schema-channels.ts";
import type { Store } from "./store.ts";

export type ChannelRow = typeof channels.$inferSelect;

export const nextEpoch = template`${channels.epoch} + 1`;

export async function listChannels(sql: Sql): Promise<Channel[]> {
  const ofChats = (column: PgColumn): SQL =>
    template`array${db.select({ column }).from(channelChats).where(eq(channelChats.channelId, channels.id)).orderBy(channelChats.id)}`;
  const fields = {
    ...getTableColumns(channels),
    held: template<boolean>`${gt(channels.leasedUntilMs, nowMs)}`.as("held"),
    chats: template<Uint8Array[]>`${ofChats(channelChats.chat)}`.as("chats"),
    users: template<string[]>`${ofChats(channelChats.userId)}`.as("users"),
    unsent: template<number>`${db.$count(channelOutbox, eq(channelOutbox.channelId, channels.id))}`.as("unsent"),
  };
  const rows = await run(sql, db.select(fields).from(channels).orderBy(channels.name));
  return rows.map(({ name, platform, account, lastError, lastErrorAtMs, unsent, ...row }) => ({
    name,
    platform,
    account,
    lastError,
    lastErrorAtMs,
    unsent,
    state: row.held ? (row.failing ? "failing" : "online") : "offline",
    session: CreateRequest.decode(row.session),
    chats: row.chats.map((bytes, index) => {
      const { id, name, sessionId, muted } = Chat.decode(bytes);
      return { id, name, sessionId, muted, user: row.users[index] as string };
    }),
  }));
}

/** False if the name or the account belongs to another channel. */
export async function saveChannel(
  { sql, keys }: Store,
  name: string,
  login: BotLogin,
  request: CreateRequest,
  owner: string,
): Promise<boolean> {
  const { platform, account, token, apiUrl } = login;
  const settings = { owner, token: keys.seal(token), apiUrl, session: CreateRequest.encode(request).finish() };
  const replace = db
    .update(channels)
    .set({ ...settings, failing: false, epoch: nextEpoch })
    .where(and(eq(channels.name, name), eq(channels.platform, platform), eq(channels.account, account)));
  if ((await run(sql, replace)).count > 0) return true;
  const row = { ...settings, id: randomId(), name, platform, account, noticedAtMs: nowMs };
  return (await run(sql, db.insert(channels).values(row).onConflictDoNothing())).count > 0;
}

export async function deleteChannel(sql: Sql, name: string): Promise<void> {
  const [channel] = await run(sql, db.delete(channels).where(eq(channels.name, name)).returning({ id: channels.id }));
  if (channel) await revokeChatLogins(sql, channel.id);
}

/** The new epoch stops the runner from storing another message of the chat. */
export function deleteChat(store: Store, name: string, chatId: string): Promise<void> {
  return transaction(store, async (sql) => {
    const fence = db.update(channels).set({ epoch: nextEpoch }).where(eq(channels.name, name));
    const [channel] = await run(sql, fence.returning({ id: channels.id }));
    if (!channel) return;
    const isChat = and(eq(channelChats.channelId, channel.id), eq(channelChats.id, chatId));
    await run(sql, db.delete(channelChats).where(isChat));
    await revokeChatLogins(sql, channel.id);
    for (const table of [channelInbox, channelOutbox]) {
      await run(sql, db.delete(table).where(and(eq(table.channelId, channel.id), eq(table.chatId, chatId))));
    }
  });
}

/** Returns when the code expires. */
export async function saveCode(sql: Sql, name: string, code: string, { userId, role }: Actor): Promise<number> {
  await run(sql, db.delete(channelCodes).where(lt(channelCodes.expiresAtMs, nowMs)));
  const [channel] = await run(sql, db.select({ id: channels.id }).from(channels).where(eq(channels.name, name)));
  if (!channel) return 0;
  const row = {
    channelId: channel.id,
    userId,
    role,
    hash: sha256(code),
    expiresAtMs: template`${nowMs} + ${limits.pairingCodeMs}`,
  };
  const [saved] = await run(sql, db.insert(channelCodes).values(row).returning());
  return saved?.expiresAtMs ?? 0;
}

/** Uses the code up and says who made it, or counts a wrong guess against each of the channel's codes. */
export async function spendCode(
  sql: Sql,
  channelId: string,
  code: string,
  sender: string,
): Promise<Pick<Actor, "userId" | "role"> | undefined> {
  const { guessers } = channelCodes;
  const isOpen = and(
    eq(channelCodes.channelId, channelId),
    gt(channelCodes.expiresAtMs, nowMs),
    lt(template`cardinality(${guessers})`, limits.pairingGuesses.all),
    lt(template`cardinality(array_positions(${guessers}, ${sender}::text))`, limits.pairingGuesses.sender),
  );
  const [spent] = await run(
    sql,
    db
      .delete(channelCodes)
      .where(and(isOpen, eq(channelCodes.hash, sha256(code))))
      .returning(),
  );
  if (spent) return { userId: spent.userId, role: spent.role };
  const guess = { guessers: template`${guessers} || ${sender}::text` };
  await run(sql, db.update(channelCodes).set(guess).where(isOpen));
  return undefined;
}
