import { isHidden, limits, type Session } from "@baton/protocol";
import { invalid } from "../session/checks.ts";
import { viewOf } from "../session/state.ts";
import { hasInTitle, type Listing, listSessions } from "../store/listing.ts";
import { readRecords } from "../store/log-batches.ts";
import { findFirstSeqs, searchSessions } from "../store/search/queries.ts";
import type { Sql } from "../store/store.ts";
import { matchIn } from "./passages.ts";
import { termsOf } from "./words.ts";

/** The listed sessions that have all the words of `request.search`, each with the line that matches. */
export async function search(sql: Sql, listing: Listing): Promise<Session[]> {
  const terms = termsOf(listing.request.search);
  // Punctuation or emoji alone can still be looked for in titles.
  if (terms.length === 0)
    return (await listSessions(sql, listing, hasInTitle(listing.request.search.trim()))).map(viewOf);
  if (terms.length > limits.search.maxTerms) throw invalid(`A search takes up to ${limits.search.maxTerms} words.`);
  const sessions = (await searchSessions(sql, listing, terms)).map(viewOf);
  const ids = sessions.map(({ id }) => id);
  const seqs = await findFirstSeqs(sql, ids, terms);
  const records = await readRecords(sql, [...seqs]);
  const recordOf = new Map([...seqs.keys()].map((id, place) => [id, records[place]]));
  return sessions.map((session) => {
    const record = recordOf.get(session.id);
    // With a backlog, the index may not know of a rewind yet.
    return { ...session, match: record && !isHidden(session.hidden, record.seq) ? matchIn(record, terms) : undefined };
  });
}
