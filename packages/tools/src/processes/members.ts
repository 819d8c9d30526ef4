// The guardian loads this file, so it imports only what is small.
import { type ProcessInfo, processTable } from "./process-table.ts";

/** What tells the processes of one tree from all others. */
export interface TreeId {
  mark: number;
  /** Absent before the first process starts, and once its group is empty, since the number may then be reused. */
  group?: number;
  /** When the first process started. No older one needs to be examined. */
  startedAt?: number;
}

/** A tree that forks faster than it can be killed must not hold up the node, or a failover. */
const maxKillPasses = 50;

const keyOf = ({ pid, startedAt }: ProcessInfo): string => `${pid}@${startedAt}`;

/** Those of `processes` that carry a tree's mark, are in its group, are `known` to be its, or descend from any such. */
export function membersOf(trees: TreeId[], processes: ProcessInfo[], known: ProcessInfo[] = []): ProcessInfo[] {
  const marks = new Set(trees.map(({ mark }) => mark));
  const groups = new Set(trees.map(({ group }) => group));
  const knownKeys = new Set(known.map(keyOf));
  const earliest = trees.reduce((time, { startedAt = 0 }) => Math.min(time, startedAt), Number.POSITIVE_INFINITY);
  const members = new Set<ProcessInfo>();
  const othersByParent = new Map<number, ProcessInfo[]>();
  for (const each of processes) {
    if (each.startedAt < earliest) continue;
    if (groups.has(each.group) || knownKeys.has(keyOf(each)) || each.marks().some((mark) => marks.has(mark))) {
      members.add(each);
    } else if (!othersByParent.get(each.parent)?.push(each)) othersByParent.set(each.parent, [each]);
  }
  // A set's iterator also visits what is added meanwhile.
  for (const { pid } of members) for (const child of othersByParent.get(pid) ?? []) members.add(child);
  return [...members];
}

export function signal(pid: number, name: NodeJS.Signals): void {
  try {
    process.kill(pid, name);
  } catch {
    // It has ended, or it runs as another user.
  }
}

/** Sends SIGKILL until two searches in a row find nothing new, since a process can fork and exit during one. */
export function killTrees(trees: TreeId[], known: ProcessInfo[] = []): void {
  const killed = new Set<string>();
  for (let pass = 0, emptyPasses = 0; trees.length > 0 && emptyPasses < 2 && pass < maxKillPasses; pass++) {
    const found = membersOf(trees, processTable.list(), known).filter((member) => !killed.has(keyOf(member)));
    // The signal to a group is atomic, so no fork within the group outruns it.
    if (pass === 0) for (const { group } of trees) if (group !== undefined) signal(-group, "SIGKILL");
    for (const member of found) {
      signal(member.pid, "SIGKILL");
      killed.add(keyOf(member));
    }
    emptyPasses = found.length === 0 ? emptyPasses + 1 : 0;
  }
}
