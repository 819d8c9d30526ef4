import { limits } from "@baton/protocol";
import { type SQL, sql as template } from "drizzle-orm";
import type { Loaded } from "../../session/state.ts";
import { db, listOf, run, type Sql } from "../database/query.ts";
import { isWanted, type Listing, listAmong, listOrder, listSessions } from "../listing.ts";
import { sessions } from "../schema.ts";
import { searchWords } from "../schema-followers.ts";
import { queryOf, severalParts, type Term } from "./terms.ts";

type Ids = SQL<{ id: string }[]>;

/** The sessions that have every term: in one part, or else spread over several. An id may come more than once. */
function allMatches(terms: readonly Term[]): Ids {
  const queries = terms.map(queryOf);
  const ofLong = terms.length > 1 ? queries.map((query) => `'${severalParts}' & ${query}`) : [];
  return template`
    select session_id as id from ${searchWords} where words @@ ${queries.join(" & ")}::text::tsquery
    union all
    select session_id from unnest(${listOf(ofLong)}::text[]) query, lateral (
      select distinct session_id from ${searchWords} where words @@ query::tsquery) matching
    group by session_id having count(*) = ${terms.length}::int`;
}

/** Tries the first sessions of the list one by one, until a page is full. */
function recentMatches(listing: Listing, terms: readonly Term[], sessionCount: number): Ids {
  const recent = db
    .select({ id: sessions.id })
    .from(sessions)
    .where(isWanted(listing))
    .orderBy(...listOrder)
    .limit(sessionCount);
  return template`
    select id from ${recent} recent
    where (select bool_and(exists(
        select from ${searchWords} where session_id = recent.id and (words @@ query::tsquery) is true))
      from unnest(${listOf(terms.map(queryOf))}::text[]) query)
    limit ${listing.limit}::int`;
}

/**
 * A page of the sessions that have all the terms. The index of words knows nothing of the list's order, and the
 * planner can't tell a rare word from a common one, so the plan is chosen here, by what each step finds.
 */
export async function searchSessions(sql: Sql, listing: Listing, terms: readonly Term[]): Promise<Loaded[]> {
  const list = (rows: { id: string }[]): Promise<Loaded[]> =>
    listAmong(sql, listing, [...new Set(rows.map(({ id }) => id))]);
  const { recentSessions, laterSessions, fewMatches } = limits.search;
  const recent = await run(sql, recentMatches(listing, terms, recentSessions));
  if (recent.length === listing.limit) return list(recent);
  const few = await run(sql, template<{ id: string }[]>`${allMatches(terms)} limit ${fewMatches + 1}::int`);
  if (few.length <= fewMatches) return list(few);
  const later = await run(sql, recentMatches(listing, terms, laterSessions));
  if (later.length === listing.limit) return list(later);
  // `is true` keeps this a hashed set that the list is checked against, and not a join that looks up every match.
  return listSessions(sql, listing, template`(${sessions.id} in (${allMatches(terms)})) is true`);
}

/** By session: the record with which its conversation came to have all the terms that it has. */
export async function findFirstSeqs(sql: Sql, ids: string[], terms: readonly Term[]): Promise<Map<string, number>> {
  const starts = terms.map(({ word, isPrefix }) => ` ${word}${isPrefix ? "" : ":"}`);
  const rows = await run(
    sql,
    template<{ id: string; seq: number }[]>`
      select id, max(seq) as seq from (
        select session_id as id, min(substring(split_part(split_part(places, start, 2), ' ', 1) from '[0-9]+$')::int) as seq
        from ${searchWords}, unnest(${listOf(starts)}::text[]) start
        where session_id = any(${listOf(ids)}) group by session_id, start) firsts
      where seq is not null group by id`,
  );
  return new Map(rows.map(({ id, seq }) => [id, seq]));
}
