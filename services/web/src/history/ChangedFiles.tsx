import { counted } from "@baton/protocol";
import type { FileDiff } from "@baton/workspace/diff";
import { FileDiff as FileChanged, FileMinus, FilePlus } from "lucide-react";
import { type ReactNode, useState } from "react";
import { Diff, DiffStat } from "../ui/Diff.tsx";
import { Disclosure } from "../ui/Disclosure.tsx";
import type { Loaded } from "../ui/hooks.ts";
import { Mark } from "../ui/Mark.tsx";
import { Unfold } from "../ui/Output.tsx";

const filesPerStep = 200;
const openedFiles = 5;
const icons = { added: FilePlus, deleted: FileMinus, modified: FileChanged, mode: FileChanged };

export function compareTrees(
  trees: { sessionId: string; from: string; to: string },
  signal: AbortSignal,
): Promise<FileDiff[]> {
  const worker = new Worker(new URL("./diff-worker.ts", import.meta.url), { type: "module" });
  signal.addEventListener("abort", () => worker.terminate());
  worker.postMessage(trees);
  return new Promise((resolve, reject) => {
    worker.onmessage = ({ data }): void => (data.diffs ? resolve(data.diffs) : reject(new Error(data.failure)));
    worker.onerror = (): void => reject(new Error("The files could not be compared. Reload the page."));
  });
}

export function ChangedFiles({ value: diffs, failure, empty }: Loaded<FileDiff[]> & { empty: string }): ReactNode {
  const [shown, setShown] = useState(filesPerStep);
  if (!diffs) return <p className="empty">{failure ?? "Comparing…"}</p>;
  if (diffs.length === 0) return <p className="empty">{empty}</p>;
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
