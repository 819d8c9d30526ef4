import { counted, type Event, type Session, type ToolUseStart } from "@baton/protocol";
import { keyArgument } from "@baton/transcript";
import type { FileDiff } from "@baton/workspace/diff";
import { FileDiff as FileChanged, FileMinus, FilePlus } from "lucide-react";
import { type ReactNode, useMemo, useState } from "react";
import { patchOf } from "../conversation/call-look.ts";
import { type SessionLog, useLog } from "../state/session-log.ts";
import { Diff, DiffStat } from "../ui/Diff.tsx";
import { Disclosure } from "../ui/Disclosure.tsx";
import { type Loaded, useLoaded } from "../ui/hooks.ts";
import { Mark } from "../ui/Mark.tsx";
import { Command, Unfold } from "../ui/Output.tsx";

const filesPerStep = 200;
const openedFiles = 5;
const icons = { added: FilePlus, deleted: FileMinus, modified: FileChanged, mode: FileChanged };

function compareTrees(sessionId: string, signal: AbortSignal): Promise<FileDiff[]> {
  const worker = new Worker(new URL("./diff-worker.ts", import.meta.url), { type: "module" });
  signal.addEventListener("abort", () => worker.terminate());
  worker.postMessage(sessionId);
  return new Promise((resolve, reject) => {
    worker.onmessage = ({ data }): void => (data.diffs ? resolve(data.diffs) : reject(new Error(data.failure)));
    worker.onerror = (): void => reject(new Error("The files could not be compared. Reload the page."));
  });
}

/** For each file, the hunks of all its edits, oldest first. */
function editsIn(records: readonly Event[]): FileDiff[] {
  const calls = new Map<string, ToolUseStart>();
  const patches = new Map<string, string>();
  for (const record of records) {
    if (record.type === "tool_use_start") calls.set(record.callId, record);
    if (record.type !== "tool_result") continue;
    const call = calls.get(record.callId);
    const patch = call && patchOf(call, record);
    if (!patch) continue;
    const path = keyArgument(call.input);
    patches.set(path, (patches.get(path) ?? "") + patch.slice(patch.search(/^@@/m)).replace(/\n?$/, "\n"));
  }
  return [...patches].map(([path, patch]) => ({ path, patch, change: "modified" }));
}

function Files({ value: diffs, failure }: Loaded<FileDiff[]>): ReactNode {
  const [shown, setShown] = useState(filesPerStep);
  if (!diffs) return <p className="empty">{failure ?? "Comparing…"}</p>;
  if (diffs.length === 0) return <p className="empty">No file has changed. Ask the agent to write or edit one.</p>;
  return (
    <>
      <h2>{counted(diffs.length, "changed file")}</h2>
      {diffs.slice(0, shown).map(({ path, change, patch }) => (
        <Disclosure
          key={path}
          className="changed-file"
          open={diffs.length <= openedFiles}
          summary={
            <>
              <Mark icon={icons[change]} label={change} />
              <span className="argument mono">{path}</span>
              {patch && <DiffStat patch={patch} />}
            </>
          }
        >
          {patch && /^@@/m.test(patch) ? (
            <Diff patch={patch} />
          ) : (
            <p className="output">
              {change === "mode" ? "Only its permissions changed." : "Empty, not UTF-8 text, or too large to compare."}
            </p>
          )}
        </Disclosure>
      ))}
      {diffs.length > shown && (
        <Unfold open={false} label="Show more files" onToggle={(): void => setShown(shown + filesPerStep)} />
      )}
    </>
  );
}

function Checkpointed({ log }: { log: SessionLog }): ReactNode {
  const newest = useLog(
    log,
    ({ records }) => records.findLast((record) => record.type === "checkpoint" && record.changedFiles > 0)?.seq,
  );
  const diffs = useLoaded((signal) => compareTrees(log.id, signal), newest);
  return (
    <>
      <Files {...diffs} />
      {Boolean(diffs.value?.length) && (
        <>
          <small>To bring these changes into a directory of yours:</small>
          <Command text={`baton files pull ${log.id} .`} />
        </>
      )}
    </>
  );
}

function Edited({ log }: { log: SessionLog }): ReactNode {
  const { failure } = useLoaded((signal) => log.readBack(() => signal.aborted), log);
  const records = useLog(log, (view) => view.records);
  const whole = (records[0]?.seq ?? 1) === 1;
  const diffs = useMemo(() => (whole ? editsIn(records) : undefined), [whole, records]);
  return (
    <>
      <Files value={diffs} failure={failure} />
      <small>
        This directory is not copied, so only the agent's edits are listed, and not what its commands changed.
      </small>
    </>
  );
}

export function Changes({ session: { workspace }, log }: { session: Session; log: SessionLog }): ReactNode {
  return workspace?.kind === "fixed" || workspace?.kind === "shared" ? (
    <Edited log={log} />
  ) : (
    <Checkpointed log={log} />
  );
}
