import type { Match, Session } from "@baton/protocol";
import delay from "delay";
import { Fragment, type ReactNode, useMemo, useRef } from "react";
import { client } from "../state/client.ts";
import { useLoaded } from "../ui/hooks.ts";

const typingMs = 80;
const shownMatches = 50;

interface Results {
  /** Absent until the first answer. */
  found?: Session[];
  /** Why there may be more than is shown. */
  remark?: string;
}

/** Asks the coordinator, and keeps what it found up to date with `sessions`. */
export function useSearch(search: string, sessions: readonly Session[]): Results {
  const { value: page, failure } = useLoaded(async (signal) => {
    if (!search) return undefined;
    await delay(typingMs, { signal });
    return client.api.sessions.list({ search, limit: shownMatches }, { signal });
  }, search);
  // The list may still be loading, so only a session that it has had and lost is known to be deleted.
  const listedOnce = useRef(new Set<string>()).current;
  const found = useMemo(() => {
    if (!search || !page) return undefined;
    const listed = new Map(sessions.map((session) => [session.id, session]));
    return page.sessions.flatMap((hit) => {
      const current = listed.get(hit.id);
      if (current) listedOnce.add(hit.id);
      return current || !listedOnce.has(hit.id) ? [{ ...(current ?? hit), match: hit.match }] : [];
    });
  }, [search, page, sessions, listedOnce]);
  if (!search) return {};
  if (failure) return { found: [], remark: failure };
  if (page?.indexing) return { found, remark: "Some sessions are still being indexed, and may be missing." };
  if (page?.nextCursor) return { found, remark: `These are the first ${shownMatches}. Add a word to narrow them.` };
  return { found, remark: found?.length === 0 ? "Nothing matches. Try fewer words." : undefined };
}

/** The list is narrow, so the line starts this close to its first mark. */
const leadChars = 12;

export function MatchLine({ match: { text, marks } }: { match: Match }): ReactNode {
  const first = marks[0]?.start ?? 0;
  const lead = [...text.slice(0, first)];
  return (
    <small className="match" title={text}>
      {lead.length > leadChars ? `…${lead.slice(-leadChars).join("")}` : lead.join("")}
      {marks.map(({ start, end }, index) => (
        <Fragment key={start}>
          <mark>{text.slice(start, end)}</mark>
          {text.slice(end, marks[index + 1]?.start)}
        </Fragment>
      ))}
    </small>
  );
}
