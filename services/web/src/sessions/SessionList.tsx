import type { Session } from "@baton/protocol";
import { useVirtualizer } from "@tanstack/react-virtual";
import { Bell, Folder } from "lucide-react";
import { memo, type ReactNode, useCallback, useMemo, useRef, useState } from "react";
import { Link, useRoute } from "wouter";
import { useNeedsYou } from "../state/needs-you.ts";
import { useSessionList } from "../state/session-list.ts";
import { IconButton } from "../ui/buttons.tsx";
import { Toggle } from "../ui/Disclosure.tsx";
import { type ListRow, listRows, needsYouKey } from "./list-rows.ts";
import { OriginIcon, StateMark } from "./marks.tsx";
import { useNotifications } from "./notifications.ts";
import { SessionMenu, titleOf } from "./SessionMenu.tsx";
import { MatchLine, useSearch } from "./search.tsx";
import { ShareMark } from "./sharing.tsx";

const rowPx = 36;
const matchPx = 16;
const allOpen: ReadonlySet<string> = new Set();

const heightOf = (row?: ListRow): number => rowPx + (row && "session" in row && row.session.match ? matchPx : 0);

export function SessionLink({ session, current }: { session: Session; current?: boolean }): ReactNode {
  return (
    <Link href={`/s/${session.id}`} className="nav-item" aria-current={current ? "page" : undefined}>
      <OriginIcon session={session} />
      <span className="lines grow">
        <span className="clip">{titleOf(session)}</span>
        {session.match && <MatchLine match={session.match} />}
      </span>
      <ShareMark session={session} />
      <StateMark session={session} />
    </Link>
  );
}

const SessionRow = memo(({ session, current }: { session: Session; current: boolean }) => (
  <>
    <SessionLink session={session} current={current} />
    <SessionMenu session={session} label={`Actions for ${titleOf(session)}`} />
  </>
));

export function SessionList({ search }: { search: string }): ReactNode {
  const { sessions, loaded } = useSessionList();
  const [, route] = useRoute("/s/:id");
  const [closed, setClosed] = useState(allOpen);
  const needsYou = useNeedsYou();
  const askToNotify = useNotifications(needsYou);
  const { found, remark } = useSearch(search.trim(), sessions);
  const rows = useMemo(
    () => (found ? listRows(found, needsYou, allOpen) : listRows(sessions, needsYou, closed)),
    [sessions, found, needsYou, closed],
  );
  const scroller = useRef<HTMLDivElement>(null);
  const virtualizer = useVirtualizer({
    count: rows.length,
    getScrollElement: () => scroller.current,
    estimateSize: (index) => heightOf(rows[index]),
    getItemKey: useCallback((index: number) => rows[index]?.key ?? index, [rows]),
    overscan: 8,
  });

  function draw(row: ListRow | undefined): ReactNode {
    if (!row) return null;
    if ("session" in row) return <SessionRow session={row.session} current={row.session.id === route?.id} />;
    const toggle = (open: boolean): void =>
      setClosed(new Set(open ? [...closed].filter((key) => key !== row.key) : [...closed, row.key]));
    return (
      <>
        <Toggle open={row.open} onToggle={toggle}>
          {row.folder && <Folder />}
          <span className="clip">{row.heading}</span>
          {!row.open && <span>{row.size}</span>}
        </Toggle>
        {row.key === needsYouKey && askToNotify && (
          <IconButton icon={Bell} label="Notify me when a session needs me" className="notify" onClick={askToNotify} />
        )}
      </>
    );
  }

  return (
    <div className="session-list" ref={scroller}>
      {loaded && !search && rows.length === 0 && <p className="empty">Start a chat, and it will be listed here.</p>}
      <ul aria-label="Sessions" style={{ height: virtualizer.getTotalSize() }}>
        {virtualizer.getVirtualItems().map(({ key, index, start, size }) => (
          <li key={key} style={{ top: start, height: size }}>
            {draw(rows[index])}
          </li>
        ))}
      </ul>
      <div role="status">{remark && <p className="empty">{remark}</p>}</div>
    </div>
  );
}
