// Reads of many sessions' logs in one statement, for the jobs and lists that look at them all.
import { decodeEvents, type Event, limits } from "@baton/protocol";
import { type SQL, sql as template } from "drizzle-orm";
import { type Params, prepare, type Sql } from "./database/query.ts";
import { recordset } from "./database/recordset.ts";
import { log } from "./schema.ts";

type Rows = { place: number; records: Uint8Array }[];

/** `statement` gives log rows in order, each with the `place` of the request that it answers. */
function prepareBatch(
  statement: (given: SQL) => SQL<Rows>,
): (sql: Sql, requests: readonly [sessionId: string, n: number][]) => Promise<Event[][]> {
  const columns = { place: log.lastSeq, id: log.sessionId, n: log.lastSeq };
  const read = prepare((p: Params<{ json: string }>) => statement(recordset(p.json, columns).relation));
  return async (sql, requests): Promise<Event[][]> => {
    const found = requests.map((): Event[][] => []);
    const json = JSON.stringify(requests.map(([id, n], place) => ({ place, id, n })));
    for (const row of requests.length > 0 ? await read(sql, { json }) : [])
      found[row.place]?.push(decodeEvents(row.records));
    return found.map((appends) => appends.flat());
  };
}

const appendsAfter = (given: SQL, count: number): SQL => template`
  ${given}, lateral (
    select last_seq, records from ${log} where session_id = given.id and last_seq > given.n
    order by last_seq limit ${template.raw(String(count))}) appends`;

const appendsPerRead = 200;

const readFollowing = prepareBatch(
  (given) => template`
    select place, records from (
      select place, last_seq, records,
        sum(octet_length(records)) over (order by place, last_seq) - octet_length(records) as bytes_before
      from ${appendsAfter(given, appendsPerRead)}) weighed
    where bytes_before < ${limits.followedBytes}::int order by place, last_seq`,
);

/** The next records of each log. They come to about `limits.followedBytes` in all, so later requests may get none. */
export async function readLogsAfter(sql: Sql, requests: [sessionId: string, after: number][]): Promise<Event[][]> {
  const logs = await readFollowing(sql, requests);
  return requests.map(([, after], place) => logs[place]?.filter(({ seq }) => seq > after) ?? []);
}

const readContaining = prepareBatch((given) => template`select place, records from ${appendsAfter(given, 1)}`);

export async function readRecords(
  sql: Sql,
  requests: [sessionId: string, seq: number][],
): Promise<(Event | undefined)[]> {
  const appends = await readContaining(
    sql,
    requests.map(([id, seq]) => [id, seq - 1]),
  );
  return requests.map(([, wanted], place) => appends[place]?.find(({ seq }) => seq === wanted));
}

/** Each log from its `n`th newest reply on, or its last 100 appends if that is less. */
export const readLastRounds = prepareBatch(
  (given) => template`
    select place, records from ${given}, lateral (
      select last_seq, records,
        count(model) over (order by last_seq desc rows between unbounded preceding and 1 preceding) as later_replies
      from ${log} where session_id = given.id order by last_seq desc limit 100) appends
    where later_replies < given.n order by place, last_seq`,
);
