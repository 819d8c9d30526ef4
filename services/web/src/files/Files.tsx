import { type Event, type FileEntry, type Session, treeOfTurn } from "@baton/protocol";
import { File, FileSymlink, Folder, History } from "lucide-react";
import prettyBytes from "pretty-bytes";
import { type ReactNode, useRef, useState } from "react";
import { client } from "../state/client.ts";
import type { TabProps } from "../state/inspector.ts";
import { useLog } from "../state/session-log.ts";
import { Picker } from "../ui/buttons.tsx";
import { useLoaded } from "../ui/hooks.ts";
import { Mark } from "../ui/Mark.tsx";
import { Unfold } from "../ui/Output.tsx";
import { FileView, nameOf } from "./FileView.tsx";
import "./files.css";

const entriesPerStep = 500;
const icons = { directory: Folder, file: File, symlink: FileSymlink };
const { compare } = new Intl.Collator(undefined, { numeric: true });

const directoriesFirst = (a: FileEntry, b: FileEntry): number =>
  Number(b.kind === "directory") - Number(a.kind === "directory") || compare(a.path, b.path);

function mayChangeFiles(record: Event): boolean {
  return record.type === "checkpoint" ? record.changedFiles > 0 : record.type === "done" || record.type === "rewound";
}

function Directory({ entries, onOpen }: { entries: FileEntry[]; onOpen(path: string): void }): ReactNode {
  const [shown, setShown] = useState(entriesPerStep);
  if (entries.length === 0) return <p className="empty">Nothing was stored here at that point.</p>;
  return (
    <>
      <ul className="entries" aria-label="Files">
        {entries.slice(0, shown).map(({ path, kind, size }) => (
          <li key={path}>
            <button type="button" className="nav-item" onClick={(): void => onOpen(path)}>
              <Mark icon={icons[kind] ?? File} label={kind} />
              <span className="clip grow">{nameOf(path)}</span>
              {kind === "file" && <small>{prettyBytes(size)}</small>}
            </button>
          </li>
        ))}
      </ul>
      {entries.length > shown && (
        <Unfold open={false} label="Show more files" onToggle={(): void => setShown(shown + entriesPerStep)} />
      )}
    </>
  );
}

function TurnPicker({
  session,
  turn,
  onPick,
}: {
  session: Session;
  turn?: number;
  onPick(turn?: number): void;
}): ReactNode {
  const ended = session.turn - (session.turn > 0 && session.lastDone === undefined ? 1 : 0);
  const labelOf = (each?: number): string =>
    each === undefined ? "Latest" : each === 0 ? "At the start" : `After turn ${each}`;
  const choices = [undefined, ...Array.from({ length: ended + 1 }, (_, index) => ended - index)];
  return (
    <Picker
      icon={History}
      label="Files as of"
      shown={labelOf(turn)}
      value={String(turn ?? "")}
      onPick={(value): void => onPick(value ? Number(value) : undefined)}
    >
      {choices.map((each) => (
        <option key={each ?? ""} value={each ?? ""}>
          {labelOf(each)}
        </option>
      ))}
    </Picker>
  );
}

function Browser({ session, log }: TabProps): ReactNode {
  const [path, setPath] = useState("");
  const [turn, setTurn] = useState<number>();
  const trail = useRef<HTMLElement>(null);
  const newest = useLog(log, ({ records }) => records.findLast(mayChangeFiles)?.seq);
  const tree = treeOfTurn(session, turn);
  const { value, failure } = useLoaded(
    async (signal) => ({
      path,
      entries: (await client.listFiles(session.id, path, tree, { signal })).sort(directoriesFirst),
    }),
    JSON.stringify([path, tree, turn === undefined && newest]),
  );
  function open(next: string): void {
    setPath(next);
    // The button that was pressed goes away, and would take the keyboard's place with it.
    trail.current?.focus();
  }
  const names = path.split("/").filter(Boolean);
  const entries = value?.path === path ? value.entries : undefined;
  const file = entries?.find((entry) => entry.path === path);
  return (
    <>
      <div className="actions">
        <nav ref={trail} className="trail grow" aria-label="Path" tabIndex={-1}>
          {["Workspace", ...names].map((name, depth) => {
            const target = names.slice(0, depth).join("/");
            return (
              <button key={target} type="button" aria-current={target === path} onClick={(): void => open(target)}>
                {name}
              </button>
            );
          })}
        </nav>
        <TurnPicker session={session} turn={turn} onPick={setTurn} />
      </div>
      {failure && (
        <p className="empty" role="alert">
          {failure}
        </p>
      )}
      {file && <FileView key={file.path} sessionId={session.id} entry={file} />}
      {entries && !file && <Directory key={path} entries={entries} onOpen={open} />}
    </>
  );
}

export default function Files({ session, log }: TabProps): ReactNode {
  if (session.workspace?.kind === "shared")
    return <p className="empty">This subagent works in its parent's files. Look there.</p>;
  if (session.workspace?.kind === "fixed" && session.turn === 0)
    return <p className="empty">Send a message, and this shows the directory's files.</p>;
  return <Browser key={session.id} session={session} log={log} />;
}
