import { notice } from "@baton/agent";
import { counted, type RewindInPlace, Rewound } from "@baton/protocol";
import type { BringBackReport } from "@baton/workspace";
import type { HeldSession } from "./opening.ts";

function describeRewind(report: BringBackReport, root: string): string {
  const { written, merged, deleted, conflicts, keptIn } = report;
  const changed = counted(written.length + merged.length + deleted.length, "file");
  return [
    `Changed ${changed} in ${root}.`,
    ...conflicts.map(({ path, reason, theirsPath }) => {
      return `Kept your version of ${path}: ${reason}.${theirsPath ? ` The rewound one is ${theirsPath}.` : ""}`;
    }),
    ...(keptIn ? [`The versions that were replaced are in ${keptIn}.`] : []),
  ].join("\n");
}

/** Changes the user's directory, and only then writes the record. If this node is lost, the next holder does it again. */
export async function rewindInPlace(
  { files, journal, conversation }: HeldSession,
  errand: RewindInPlace,
): Promise<void> {
  const { steps, rewound = Rewound.create() } = errand;
  // The opening checkpoint must have read the files before they change.
  await journal.commit();
  const report = await files.rewind(steps);
  await files.history.record(conversation.head);
  const code = report.conflicts.length > 0 ? "rewind_conflicts" : "rewind";
  journal.appendWithFiles([notice(code, describeRewind(report, files.root)), { type: "rewound", ...rewound }]);
}
