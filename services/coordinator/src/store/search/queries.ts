import { limits } from "@baton/protocol";
import { type SQL, type SQLWrapper, sql as template } from "drizzle-orm";
import type { Loaded } from "../../session/state.ts";
import { db, listOf, run, type Sql } from "../database/query.ts";
import { isWanted, type Listing, listAmong, listOrder, listSessions } from "../listing.ts";
import { sessions } from "../schema.ts";
import { searchWords } from "../schema-followers.ts";
import { queryOf, severalParts, type Term } from "./terms.ts";

type Ids = SQL<{ id: string }[]>;

interface Search {
  sql: Sql;
  listing: Listing;
  terms: readonly Term[];
}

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

/** Reads the session's own rows. `is true` keeps the planner from the index of words. */
function hasAll(id: SQLWrapper, terms: readonly Term[]): SQL {
  return template`(
    select bool_and(exists(select from ${searchWords} where session_id = ${id} and (words @@ query::tsquery) is true))
    from unnest(${listOf(terms.map(queryOf))}::text[]) query)`;
}

/** Tries the first sessions of the list one by one. Undefined unless they fill the page. */
async function amongRecent({ sql, listing, terms }: Search, count: number): Promise<Loaded[] | undefined> {
  const recent = db
    .select({ id: sessions.id })
    .from(sessions)
    .where(isWanted(listing))
    .orderBy(...listOrder)
    .limit(count);
  const found: Ids = template`
    select id from ${recent} recent where ${hasAll(template`recent.id`, terms)} limit ${listing.limit}::int`;
  const ids = (await run(sql, found)).map(({ id }) => id);
  return ids.length === listing.limit ? listAmong(sql, listing, ids) : undefined;
}

/** Looks `some` of the terms up in the index. Undefined unless few sessions have them. */
async function amongFew({ sql, listing, terms }: Search, some: readonly Term[]): Promise<Loaded[] | undefined> {
  if (some.length === 0) return undefined;
  const { fewMatches } = limits.search;
  const found = await run(sql, template<{ id: string }[]>`${allMatches(some)} limit ${fewMatches + 1}::int`);
  if (found.length > fewMatches) return undefined;
  const others = terms.filter((term) => !some.includes(term));
  const condition = others.length > 0 ? hasAll(sessions.id, others) : undefined;
  return listAmong(sql, listing, [...new Set(found.map(({ id }) => id))], condition);
}

/** The index reads every entry of a term, whatever the limit. These are the terms with few enough, by Postgres's statistics. */
export async function quickToLookUp(sql: Sql, terms: readonly Term[]): Promise<Term[]> {
  const frequent = await run(
    sql,
    template<{ word: string }[]>`
      select word from pg_stats, unnest(most_common_elems::text::text[], most_common_elem_freqs) element(word, share)
      where (schemaname, tablename, attname) = ('baton', 'search_words', 'words') and word is not null
        and share * (select reltuples from pg_class where oid = 'baton.search_words'::regclass)
          > ${limits.search.quickMatches}::int`,
  );
  return terms.filter(
    (term) => !frequent.some(({ word }) => (term.isPrefix ? word.startsWith(term.word) : word === term.word)),
  );
}

/**
 * A page of the sessions that have all the terms. The index of words knows nothing of the list's order, and the
 * planner can't tell a rare word from a common one, so the plan is chosen here, by what each step finds.
 */
export async function searchSessions(sql: Sql, listing: Listing, terms: readonly Term[]): Promise<Loaded[]> {
  const search = { sql, listing, terms };
  const { recentSessions, laterSessions } = limits.search;
  const recent = await amongRecent(search, recentSessions);
  if (recent) return recent;
  const quick = await quickToLookUp(sql, terms);
  return (
    (await amongFew(search, quick)) ??
    (await amongRecent(search, laterSessions)) ??
    (quick.length < terms.length ? await amongFew(search, terms) : undefined) ??
    // `is true` keeps this a hashed set that the list is checked against, and not a join that looks up every match.
    listSessions(sql, listing, template`(${sessions.id} in (${allMatches(terms)})) is true`)
  );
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
