import type { Session } from "@baton/protocol";

export type ListRow = { key: string } & (
  | { session: Session }
  | { heading: string; folder: boolean; size: number; open: boolean }
);

export const needsYouKey = "Needs you";

/** The sessions that need the user, the pinned ones, each folder, then the rest. */
export function listRows(
  sessions: readonly Session[],
  needsYou: readonly Session[],
  closed: ReadonlySet<string>,
): ListRow[] {
  const waitingIds = new Set(needsYou.map(({ id }) => id));
  const waiting: Session[] = [];
  const pinned: Session[] = [];
  const recent: Session[] = [];
  const folders = new Map<string, Session[]>();
  for (const session of sessions) {
    if (waitingIds.has(session.id)) waiting.push(session);
    else if (session.pinned) pinned.push(session);
    else if (!session.folder) recent.push(session);
    else if (!folders.get(session.folder)?.push(session)) folders.set(session.folder, [session]);
  }
  function group(heading: string, members: Session[], folder = false): ListRow[] {
    if (members.length === 0) return [];
    const key = folder ? `folder ${heading}` : heading;
    const open = !closed.has(key);
    const rows = open ? members.map((session) => ({ key: session.id, session })) : [];
    return [{ key, heading, folder, size: members.length, open }, ...rows];
  }
  const byName = [...folders].sort(([a], [b]) => a.localeCompare(b));
  return [
    ...group(needsYouKey, waiting),
    ...group("Pinned", pinned),
    ...byName.flatMap(([name, members]) => group(name, members, true)),
    ...group("Recent", recent),
  ];
}
