// The text that every client shows for a rewind or a fork.
import { counted, type RewindPlan, type Rewound, safeLine, type Workspace } from "@baton/protocol";

/** For example "turns 2 to 4, 7". */
export function describeTurns(turns: readonly number[]): string {
  const runs: [first: number, last: number][] = [];
  for (const turn of turns) {
    const run = runs.at(-1);
    if (run?.[1] === turn - 1) run[1] = turn;
    else runs.push([turn, turn]);
  }
  const parts = runs.map(([first, last]) => (first === last ? first : `${first} to ${last}`));
  return `${turns.length === 1 ? "turn" : "turns"} ${parts.join(", ")}`;
}

export function describeTarget({ conversation, files, toTurn, undo }: Rewound): string {
  const what = conversation && files ? "the conversation and the files" : files ? "the files" : "the conversation";
  const where = undo ? "before the last rewind" : toTurn === 0 ? "the start" : `the end of turn ${toTurn}`;
  return `${what} to ${where}`;
}

/** What happens to the conversation, a line each. */
export function describeTurnChanges({ droppedTurns, restoredTurns }: RewindPlan): string[] {
  return [
    ...(droppedTurns.length > 0 ? [`The conversation loses ${describeTurns(droppedTurns)}.`] : []),
    ...(restoredTurns.length > 0 ? [`The conversation gets ${describeTurns(restoredTurns)} back.`] : []),
  ];
}

/** What the user should know before going ahead, a line each. */
export function describeRewindLimits({ rewound, directory, hasBackground }: RewindPlan): string[] {
  const inPlace = `These files change in ${directory}. Your commits and your edits between turns stay. An edit that you made during a turn may be undone with it, so each replaced version is kept.`;
  return [
    ...(directory ? [inPlace] : []),
    ...(rewound?.files && hasBackground ? ["Background commands go on running, and may change files again."] : []),
    "A rewind can't undo anything outside the workspace, such as a push, a request or an install, nor what git ignores.",
  ];
}

export const fileChangeVerbs = { added: "restore", modified: "change", deleted: "delete" } as const;

export function isNoChange({ droppedTurns, restoredTurns, files }: RewindPlan): boolean {
  return droppedTurns.length + restoredTurns.length + files.length === 0;
}

/** Lists at most `maxFiles` files. */
export function describeRewind(plan: RewindPlan, maxFiles = Number.POSITIVE_INFINITY): string {
  const { rewound, files } = plan;
  const listed = files
    .slice(0, maxFiles)
    .map(({ change, path }) => `  ${fileChangeVerbs[change].padEnd(8)}${safeLine(path)}`);
  const unlisted = plan.fileCount - listed.length;
  return [
    ...(rewound ? [`This returns ${describeTarget(rewound)}.`] : []),
    ...describeTurnChanges(plan),
    ...(rewound?.files && files.length === 0 ? ["No file changes."] : listed),
    ...(unlisted > 0 ? [`  and ${counted(unlisted, "more file")}`] : []),
    ...describeRewindLimits(plan),
  ].join("\n");
}

export function describeForkCopy({ dir, node }: Pick<Workspace, "dir" | "node">): string {
  return `A fork copies ${dir} from ${node} into the cluster, without what git ignores.`;
}
