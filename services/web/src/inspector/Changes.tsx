import type { Event } from "@baton/protocol";
import type { ReactNode } from "react";
import { ChangedFiles, compareTrees } from "../history/ChangedFiles.tsx";
import type { TabProps } from "../state/inspector.ts";
import { type SessionLog, useLog } from "../state/session-log.ts";
import { useLoaded } from "../ui/hooks.ts";
import { Command } from "../ui/Output.tsx";

const empty = "No file has changed. Ask the agent to write or edit one.";

function changesFiles(record: Event): boolean {
  return (record.type === "checkpoint" && record.changedFiles > 0) || (record.type === "rewound" && record.files);
}

function Checkpointed({ log }: { log: SessionLog }): ReactNode {
  const newest = useLog(log, ({ records }) => records.findLast(changesFiles)?.seq);
  const diffs = useLoaded(
    (signal) => compareTrees({ sessionId: log.id, from: "start", to: "current" }, signal),
    newest,
  );
  return (
    <>
      <ChangedFiles {...diffs} empty={empty} />
      {Boolean(diffs.value?.length) && (
        <>
          <small>To bring these changes into a directory of yours:</small>
          <Command text={`baton files pull ${log.id} .`} />
        </>
      )}
    </>
  );
}

/** A fixed directory has a checkpoint for each turn, on its node. */
function Fixed({ session, log }: TabProps): ReactNode {
  const last = useLog(log, ({ records }) =>
    records.findLast((record) => record.type === "done" || changesFiles(record)),
  );
  const turn = session.turn - (session.lastDone === undefined ? 1 : 0);
  const to = last?.type === "rewound" ? `before:${turn + 1}` : `turn:${turn}`;
  const trees = { sessionId: log.id, from: "before:1", to };
  const diffs = useLoaded(async (signal) => (turn > 0 ? compareTrees(trees, signal) : []), `${to} ${last?.seq}`);
  return (
    <>
      <ChangedFiles {...diffs} empty={session.state === "idle" ? empty : "Changes show here when the turn ends."} />
      {Boolean(diffs.value?.length) && <small>Any edits of your own since the session began are among these.</small>}
    </>
  );
}

export default function Changes({ session, log }: TabProps): ReactNode {
  const kind = session.workspace?.kind;
  if (kind === "shared") return <p className="empty">This subagent works in its parent's files. Look there.</p>;
  return kind === "fixed" ? <Fixed session={session} log={log} /> : <Checkpointed log={log} />;
}
