import type { Session } from "@baton/protocol";
import { useVirtualizer } from "@tanstack/react-virtual";
import { Folder } from "lucide-react";
import { memo, type ReactNode, useCallback, useMemo, useRef, useState } from "react";
import { Link, useRoute } from "wouter";
import { useCanAct } from "../state/cluster.ts";
import { useSessionList } from "../state/session-list.ts";
import { Toggle } from "../ui/Disclosure.tsx";
import { type ListRow, listRows } from "./list-rows.ts";
import { OriginIcon, StateMark } from "./marks.tsx";
import { SessionMenu, titleOf } from "./SessionMenu.tsx";

const rowPx = 36;

export function SessionLink({ session, current }: { session: Session; current?: boolean }): ReactNode {
  return (
    <Link href={`/s/${session.id}`} className="nav-item" aria-current={current ? "page" : undefined}>
      <OriginIcon session={session} />
      <span className="clip grow">{titleOf(session)}</span>
      <StateMark session={session} />
    </Link>
  );
}

const SessionRow = memo(({ session, current }: { session: Session; current: boolean }) => (
  <>
    <SessionLink session={session} current={current} />
    {useCanAct() && <SessionMenu session={session} label={`Actions for ${titleOf(session)}`} />}
  </>
));

export function SessionList({ search }: { search: string }): ReactNode {
  const { sessions, loaded } = useSessionList();
  const [, route] = useRoute("/s/:id");
  const [closed, setClosed] = useState<ReadonlySet<string>>(new Set());
  const rows = useMemo(() => listRows(sessions, search, closed), [sessions, search, closed]);
  const scroller = useRef<HTMLDivElement>(null);
  const virtualizer = useVirtualizer({
    count: rows.length,
    getScrollElement: () => scroller.current,
    estimateSize: () => rowPx,
    getItemKey: useCallback((index: number) => rows[index]?.key ?? index, [rows]),
    overscan: 8,
  });

  function draw(row: ListRow | undefined): ReactNode {
    if (!row) return null;
    if ("session" in row) return <SessionRow session={row.session} current={row.session.id === route?.id} />;
    const toggle = (open: boolean): void =>
      setClosed(new Set(open ? [...closed].filter((key) => key !== row.key) : [...closed, row.key]));
    return (
      <Toggle open={row.open} onToggle={toggle}>
        {row.folder && <Folder />}
        <span className="clip">{row.heading}</span>
        {!row.open && <span>{row.size}</span>}
      </Toggle>
    );
  }

  return (
    <div className="session-list" ref={scroller}>
      {loaded && rows.length === 0 && (
        <p className="empty">
          {search ? "No title matches. Try fewer letters." : "Start a chat, and it will be listed here."}
        </p>
      )}
      <ul aria-label="Sessions" style={{ height: virtualizer.getTotalSize() }}>
        {virtualizer.getVirtualItems().map(({ key, index, start }) => (
          <li key={key} style={{ top: start, height: rowPx }}>
            {draw(rows[index])}
          </li>
        ))}
      </ul>
    </div>
  );
}
