import { createHash } from "node:crypto";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { AssistantMessage, type Event, UserMessage } from "@baton/protocol";
import { PGlite } from "@electric-sql/pglite";
import { SessionServer } from "../../services/cli/src/stack/postgres/server.ts";
import { chunkOf } from "../../services/coordinator/src/session/edit.ts";
import { saveChunks } from "../../services/coordinator/src/store/appends.ts";
import { connect } from "../../services/coordinator/src/store/database/connect.ts";
import { liftTimeouts } from "../../services/coordinator/src/store/database/transaction.ts";
import { readSessions, saveSessions } from "../../services/coordinator/src/store/sessions.ts";
import type { Sql } from "../../services/coordinator/src/store/store.ts";
import { type Baton, startBaton } from "./baton.ts";
import { elapsedMs, type Figure, medianOf } from "./measure.ts";
import { type BenchModel, promptFor } from "./model.ts";
import { latency } from "./workloads.ts";

const count = 100_000;
const vocabulary = 50_000;
const hashOf = (text: string) => createHash("md5").update(text).digest("hex");
const words = Array.from({ length: vocabulary }, (_, rank) =>
  Number.parseInt(hashOf(`${rank}`).slice(0, 9), 16).toString(36),
);

/** As in real text, a word's frequency falls with its rank. */
const prose = (length: number) =>
  Array.from({ length }, () => words[Math.floor(vocabulary ** Math.random()) - 1]).join(" ");

/** Stores the logs directly, and leaves them to the real indexer, as an upgrade does. */
async function fill(sql: Sql, modelId: string) {
  const [model] = await readSessions(sql, [modelId]);
  if (!model) throw new Error("The session was not stored");
  for (let first = 0; first < count; first += 500) {
    const made = Array.from({ length: 500 }, (_, index) => {
      const number = first + index;
      const id = hashOf(`session ${number}`).slice(0, 20);
      const prompt = `${prose(20)} ${number % 2 ? "starboard" : "larboard"} ${number < count / 2 ? "ancient" : ""} ticket${number}x`;
      const bodies = [
        { type: "user_message", ...UserMessage.create({ text: prompt }) },
        { type: "assistant_message", ...AssistantMessage.create({ text: `${prose(100)}\n部署到服务器` }) },
      ];
      const envelope = { sessionId: id, atMs: number, node: "", epoch: 0, turn: 1 };
      const records = bodies.map((body, place) => ({ ...body, ...envelope, seq: place + 1 }) as Event);
      const { meta, log } = model.session;
      const title = prompt.split(" ", 4).join(" ");
      const session = { ...model.session, id, meta: { ...meta, title, updatedAtMs: number }, log: { ...log, head: 2 } };
      return { session, chunk: chunkOf(id, records) };
    });
    const [sessions, chunks] = [made.map(({ session }) => session), made.map(({ chunk }) => chunk)];
    await sql.batch([...saveChunks(sql, chunks), ...saveSessions(sql, sessions)]);
  }
}

/** Copies each session nine times, with its log and its words, each copy older than the one before. */
async function multiply(sql: Sql) {
  const copyId = "left(md5(copy || $ID), 20)";
  const ofSession = `'id', ${copyId.replace("$ID", "id")}, 'updated_at_ms', updated_at_ms - copy * ${count}`;
  const ofRow = `'session_id', ${copyId.replace("$ID", "session_id")}`;
  const [{ indexdef }] = await sql`select indexdef from pg_indexes where indexname = 'search_words_words'`;
  await sql.begin(async (tx) => {
    await liftTimeouts(tx);
    await tx.unsafe("set local maintenance_work_mem = '1GB'; drop index baton.search_words_words");
    for (const table of ["sessions", "log", "search_words", "search_cursors"]) {
      await tx.unsafe(`
        insert into baton.${table} select made.* from baton.${table} t, generate_series(1, 9) copy,
          json_populate_record(t, json_build_object(${table === "sessions" ? ofSession : ofRow})) made`);
    }
    await tx.unsafe(indexdef);
  });
}

const searches = {
  "a word in every session": words[0],
  "two frequent words": `${words[30]} ${words[20]}`,
  "a word in a fiftieth of them": words[500],
  "a word in the oldest alone": "ticket0x",
  "a common word and a rare one": `${words[0]} ticket7x`,
  "two common words that never meet": "starboard larboard",
  "a word in the older half alone": "ancient",
  "Chinese, in every session": "服务器",
};

/** The embedded database takes one connection, so the coordinator is stopped meanwhile. */
async function withDatabase({ cluster }: Baton, work: (sql: Sql) => Promise<unknown>) {
  await cluster.terminate("coordinator");
  const socketPath = join(cluster.directory(), "socket");
  const db = cluster.databaseUrl
    ? undefined
    : await PGlite.create(join(cluster.homeOf("coordinator"), "data/postgres"));
  const listener = db && new SessionServer(db).listener.listen(socketPath);
  const { sql } = await connect(db ? { socketPath } : { url: cluster.databaseUrl });
  await work(sql).finally(() => sql.end());
  listener?.close();
  await db?.close();
  await cluster.restart("coordinator");
}

const archives = { Postgres: {}, embedded: { embedded: true }, "a million in Postgres": { isMillion: true } };

async function benchOn(model: BenchModel, title: string, { embedded = false, isMillion = false }): Promise<Figure[]> {
  const baton = await startBaton(model, { embedded, bridged: true });
  const { client } = baton;
  const named = (name: string, unit: string, value: number) => ({
    name: `${title}: ${name}`,
    unit,
    value,
  });
  try {
    // The first turns after a start wait for the node to reconnect, and run cold code.
    const roundMs = () => latency(baton, 3000).then(() => latency(baton, 3000));
    const aloneMs = await roundMs();
    const { id } = await client.create({});
    await withDatabase(baton, (sql) => fill(sql, id));
    const isIndexing = async () =>
      (await client.api.sessions.list({ search: "nothing" }).catch(() => ({ indexing: true }))).indexing;
    const indexingMs = await elapsedMs(async () => {
      while (await isIndexing()) await sleep(1000);
    });
    await withDatabase(baton, async (sql) => {
      if (isMillion) await multiply(sql);
      await sql`vacuum analyze`;
    });
    while (await isIndexing()) await sleep(100);
    const figures = [
      named("indexing 100,000 sessions", "s", indexingMs / 1000),
      named("a round before they were stored", "ms", aloneMs),
      named("a round among them", "ms", await roundMs()),
    ];
    const list = (request: object) => () => elapsedMs(() => client.api.sessions.list({ limit: 30, ...request }));
    figures.push(named("list", "ms", await medianOf(11, list({}))));
    let opened = 0;
    const open = async () => {
      const { id } = await client.api.sessions.get({ sessionId: hashOf(`session ${opened++ * 7001}`).slice(0, 10) });
      await client.api.sessions.read({ sessionId: id });
    };
    figures.push(named("open by a prefix", "ms", await medianOf(11, () => elapsedMs(open))));
    const turn = () => baton.turn(promptFor("placed", { rounds: 0 }));
    figures.push(named("create, place and answer", "ms", await medianOf(11, () => elapsedMs(turn))));
    for (const [name, search] of Object.entries(searches))
      figures.push(named(`search for ${name}`, "ms", await medianOf(11, list({ search }))));
    return figures;
  } finally {
    await baton.stop();
  }
}

export async function benchSearch(model: BenchModel, only: RegExp): Promise<Figure[]> {
  const figures: Figure[] = [];
  for (const [title, archive] of Object.entries(archives))
    if (only.test(title)) figures.push(...(await benchOn(model, title, archive)));
  return figures;
}
