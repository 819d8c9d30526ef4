import { decodeEvents, type Event, type LogPage, limits } from "@baton/protocol";
import { and, asc, desc, eq, gt, gte, lte, min, or, type SQL, sql as template } from "drizzle-orm";
import { db, type Params, prepare, type Query, type Sql } from "./database/query.ts";
import { log } from "./schema.ts";

export const maxSeq = 2 ** 31 - 1;
/** Sizes are read without the content, so this many rows can be weighed for one page. */
const maxPageRows = 2000;

export interface Range {
  after: number;
  /** The last `seq` wanted. */
  through?: number;
  /** Take the page from the end of the range. */
  newest?: boolean;
}

interface Bounds {
  sessionId: string;
  after: number;
  through: number;
}

function preparePage(order: SQL): (sql: Sql, bounds: Bounds) => Query<LogPage> {
  return prepare((p: Params<Bounds>) => {
    const { lastSeq, records } = log;
    const inSession = eq(log.sessionId, p.sessionId);
    const lastRow = db
      .select({ seq: min(lastSeq) })
      .from(log)
      .where(and(inSession, gte(lastSeq, p.through)));
    const soFar = template`over (order by ${order} rows unbounded preceding)`;
    const place = template<number>`row_number() ${soFar}`.as("place");
    const bytes = template<number>`sum(octet_length(${records})) ${soFar}`.as("bytes");
    const weighed = db
      .select({ lastSeq, records, place, bytes })
      .from(log)
      .where(and(inSession, gt(lastSeq, p.after), lte(lastSeq, template`coalesce(${lastRow}, ${p.through})`)))
      .orderBy(order)
      .limit(maxPageRows)
      .as("weighed");
    return db
      .select({ lastSeq: weighed.lastSeq, records: weighed.records })
      .from(weighed)
      .where(or(eq(weighed.place, 1), lte(weighed.bytes, limits.pageBytes)))
      .orderBy(weighed.lastSeq);
  });
}

const oldestPage = preparePage(asc(log.lastSeq));
const newestPage = preparePage(desc(log.lastSeq));

/** The appends that hold one page of the range, in order. They pass `limits.pageBytes` only if a single one does. */
export function readAppends(sql: Sql, sessionId: string, { after, through = maxSeq, newest }: Range): Query<LogPage> {
  return (newest ? newestPage : oldestPage)(sql, { sessionId, after, through });
}

export async function readLog(sql: Sql, sessionId: string, range: Range): Promise<Event[]> {
  const { after, through = maxSeq } = range;
  const rows = await readAppends(sql, sessionId, range);
  return rows.flatMap((row) => decodeEvents(row.records)).filter(({ seq }) => seq > after && seq <= through);
}
