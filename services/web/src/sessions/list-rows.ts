import type { Session } from "@baton/protocol";

export type ListRow = { key: string } & (
  | { session: Session }
  | { heading: string; folder: boolean; size: number; open: boolean }
);

const foldCase = (text: string): string => text.normalize("NFKC").toLowerCase();

/** Pinned sessions, then each folder, then the rest. A search opens every group. */
export function listRows(sessions: readonly Session[], search: string, closed: ReadonlySet<string>): ListRow[] {
  const wanted = foldCase(search.trim());
  const pinned: Session[] = [];
  const recent: Session[] = [];
  const folders = new Map<string, Session[]>();
  for (const session of sessions) {
    if (wanted && !foldCase(session.title).includes(wanted)) continue;
    if (session.pinned) pinned.push(session);
    else if (!session.folder) recent.push(session);
    else if (!folders.get(session.folder)?.push(session)) folders.set(session.folder, [session]);
  }
  function group(heading: string, members: Session[], folder = false): ListRow[] {
    if (members.length === 0) return [];
    const key = folder ? `folder ${heading}` : heading;
    const open = wanted !== "" || !closed.has(key);
    const rows = open ? members.map((session) => ({ key: session.id, session })) : [];
    return [{ key, heading, folder, size: members.length, open }, ...rows];
  }
  const byName = [...folders].sort(([a], [b]) => a.localeCompare(b));
  return [
    ...group("Pinned", pinned),
    ...byName.flatMap(([name, members]) => group(name, members, true)),
    ...group("Recent", recent),
  ];
}
