import { type Event, ListRequest, limits, Placement, Settings } from "@baton/protocol";
import { expect, onTestFinished, test } from "vitest";
import { firstUser, ownedBy } from "../../../services/coordinator/src/session/access.ts";
import { blankSession } from "../../../services/coordinator/src/session/create.ts";
import { chunkOf, SessionEdit } from "../../../services/coordinator/src/session/edit.ts";
import { appendChunks } from "../../../services/coordinator/src/store/appends.ts";
import { countBusySessions, countLines } from "../../../services/coordinator/src/store/census.ts";
import { readReceipts, saveInboxes } from "../../../services/coordinator/src/store/inbox.ts";
import { listSessions } from "../../../services/coordinator/src/store/listing.ts";
import { readLog } from "../../../services/coordinator/src/store/log.ts";
import { readLastRounds, readLogsAfter } from "../../../services/coordinator/src/store/log-batches.ts";
import { readFleetSummary, readNodes } from "../../../services/coordinator/src/store/nodes.ts";
import { quickToLookUp, searchSessions } from "../../../services/coordinator/src/store/search/queries.ts";
import {
  idsWithPrefix,
  lockSessions,
  readDeleted,
  readHeads,
  readSessions,
  saveSessions,
} from "../../../services/coordinator/src/store/sessions.ts";
import { openStore, type Sql } from "../../../services/coordinator/src/store/store.ts";
import { claimTracedTurns } from "../../../services/coordinator/src/store/traces.ts";
import { readUsage } from "../../../services/coordinator/src/store/usage.ts";
import { readHeldIds, readLineFronts } from "../../../services/coordinator/src/store/waiting.ts";
import { migrationsDir } from "../../support/machines.ts";
import { createDatabase } from "../../support/servers/postgres.ts";

const id = "a".repeat(20);
const workspace = { kind: "scratch", node: "", dir: "" } as const;
const session = blankSession(
  id,
  ownedBy(firstUser),
  { settings: Settings.create(), placement: Placement.create(), busyMode: "queue", workspace },
  1,
);
const record = {
  type: "notice",
  code: "",
  message: "",
  sessionId: id,
  seq: 1,
  atMs: 0,
  node: "",
  epoch: 0,
  turn: 0,
} as Event;

function emptiedInbox() {
  const edit = SessionEdit.of({ session, items: new Map([["item", { id: "item" }]]) });
  edit.removeWhere(() => true);
  return edit;
}

const reader = { userId: "admin", role: "member", userRole: "member" } as const;
const listing = { request: ListRequest.create(), reader, limit: 10 };
const statements: Record<string, (sql: Sql) => Promise<unknown>> = {
  save: (sql) => sql.batch(saveSessions(sql, [session])),
  lock: (sql) => sql.batch(lockSessions(sql, [id])),
  read: (sql) => readSessions(sql, [id]),
  list: (sql) => listSessions(sql, listing),
  running: (sql) => listSessions(sql, { ...listing, request: ListRequest.create({ state: "running" }) }),
  following: (sql) => readLogsAfter(sql, [[id, 0]]),
  rounds: (sql) => readLastRounds(sql, [[id, 1]]),
  traces: claimTracedTurns,
  prefix: (sql) => idsWithPrefix(sql, "aaaaaa", 6, reader),
  heads: (sql) => readHeads(sql, [id]),
  deleted: (sql) => readDeleted(sql, [id]),
  receipts: (sql) => readReceipts(sql, [{ id, key: "key" }]),
  inbox: (sql) => sql.batch(saveInboxes(sql, [emptiedInbox()])),
  append: (sql) => appendChunks(sql, [{ ...chunkOf(id, [record]), holder: "node", epoch: 0, progress: false }]),
  checkpoint(sql) {
    const pack = { id: "pack", keyId: null, index: new Uint8Array(), count: 1, bytes: new Uint8Array() };
    const checkpoint = { trees: [{ name: "current", root: "" }], pack, expiresAtMs: 0 };
    return appendChunks(sql, [{ ...chunkOf(id, [record]), holder: "node", epoch: 0, progress: false, checkpoint }]);
  },
  log: (sql) => readLog(sql, id, { after: 0 }),
  usage: (sql) => readUsage(sql, { sessionId: id, sinceMs: 0, timeZone: "" }, reader),
  nodes: readNodes,
  fleet: readFleetSummary,
  held: (sql) => readHeldIds(sql),
  lines: (sql) => readLineFronts(sql, 1),
  census: countBusySessions,
  lineLengths: countLines,
};

test("a plan that was made on empty tables reads few rows once they are large", async () => {
  const database = await createDatabase();
  const store = await openStore({ url: database.url, migrationsDir });
  const sql = await store.sql.reserve();
  onTestFinished(() => store.close().then(database.stop));
  onTestFinished(() => sql.release());
  await sql`analyze`;
  for (const statement of Object.values(statements)) await statement(sql);

  await sql`begin`;
  const others = sql`(select left(md5(n::text), 20) as id from generate_series(1, 3000) n) others`;
  await sql`
    insert into baton.sessions select (json_populate_record(s, json_build_object('id', others.id))).*
    from baton.sessions s, ${others}`;
  await sql`insert into baton.log select id, 1, '', 0, '', 'model', 0, 0, 0, 0, 0 from ${others}`;
  await sql`insert into baton.inbox select id, 'item', '' from ${others}`;
  await sql`insert into baton.receipts select id, 'key', '' from ${others}`;
  await sql`insert into baton.deleted_sessions select id from ${others}`;
  const rowsRead = async () => {
    const [row] = await sql`
      select sum(pg_stat_get_xact_tuples_returned(oid))::int as rows from pg_class where relnamespace = 'baton'::regnamespace`;
    return row?.rows as number;
  };
  const wasteful: string[] = [];
  for (const [name, statement] of Object.entries(statements)) {
    const before = await rowsRead();
    await statement(sql);
    if ((await rowsRead()) - before > 50) wasteful.push(name);
  }
  expect(wasteful).toEqual([]);
  await sql`rollback`;
});

test("each plan of a search gives the newest matches", async () => {
  const database = await createDatabase();
  const store = await openStore({ url: database.url, migrationsDir });
  onTestFinished(() => store.close().then(database.stop));
  const { sql } = store;
  const { recentSessions, laterSessions, fewMatches, quickMatches } = limits.search;
  const count = laterSessions + fewMatches + 100;
  /** Each word is in every session from this place in the list on. */
  const firstPlaces = { recent: 3, later: recentSessions + 1, old: laterSessions + 1, rare: count - 20 };
  await sql.batch(saveSessions(sql, [session]));
  await sql`
    insert into baton.sessions select made.* from baton.sessions s, generate_series(1, ${count}::int) place,
      json_populate_record(s, json_build_object('id', place::text, 'updated_at_ms', -place)) made`;
  await sql`
    insert into baton.search_words select place::text, 0, array_to_tsvector(array(
      select key from json_each_text(${JSON.stringify(firstPlaces)}::json) where value::int <= place)), ''
    from generate_series(1, ${count}::int) place`;
  await sql`update baton.search_words set words = ts_delete(words, 'old') where session_id::int > ${count - 5}::int`;
  await sql`update baton.search_words set words = words || 'last' where session_id::int > ${count - 8}::int`;
  const termsIn = (text: string) =>
    text.split(" ").map((word) => ({ word: word.replace("*", ""), isPrefix: word.endsWith("*") }));
  const places = (first: number, length = 10) => Array.from({ length }, (_, at) => `${first + at}`);
  const expected = {
    ...Object.fromEntries(Object.entries(firstPlaces).map(([word, first]) => [word, places(first)])),
    "recent rare": places(firstPlaces.rare),
    "rec* old": places(firstPlaces.old),
    "old last": places(count - 7, 3),
  };
  async function searchAll() {
    const found: Record<string, string[]> = {};
    for (const text of Object.keys(expected))
      found[text] = (await searchSessions(sql, listing, termsIn(text))).map(({ session }) => session.id);
    return found;
  }
  const quickWords = async () => (await quickToLookUp(sql, termsIn("rec* old rare last"))).map(({ word }) => word);

  await sql`alter table baton.search_words set (autovacuum_enabled = false)`;
  await sql`analyze baton.search_words`;
  expect(await quickWords()).toEqual(["rec", "old", "rare", "last"]);
  expect(await searchAll()).toEqual(expected);
  // The same shares of a far larger table.
  await sql`update pg_class set reltuples = ${20 * quickMatches}::int where oid = 'baton.search_words'::regclass`;
  expect(await quickWords()).toEqual(["rare", "last"]);
  expect(await searchAll()).toEqual(expected);
});
