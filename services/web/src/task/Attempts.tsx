import { type Attempt, describeAgent, describeCost, type Session } from "@baton/protocol";
import { describeAttempt } from "@baton/transcript";
import { describeSize, type FileDiff, sizeOf } from "@baton/workspace/diff";
import { type ReactNode, useState } from "react";
import { Link } from "wouter";
import { ChangedFiles, compareTrees } from "../history/ChangedFiles.tsx";
import { client } from "../state/client.ts";
import { Button } from "../ui/buttons.tsx";
import { duration } from "../ui/format.ts";
import { useLoaded } from "../ui/hooks.ts";
import { type Column, Table } from "../ui/Table.tsx";

interface Row extends Attempt {
  number: number;
  session: Session;
  diffs: FileDiff[];
}

async function load(parent: Session, signal: AbortSignal): Promise<Row[]> {
  const rows: Row[] = [];
  for (const attempt of await client.attempts(parent)) {
    const { sessionId } = attempt;
    const number = parent.attempts.findIndex((each) => each.sessionId === sessionId) + 1;
    signal.throwIfAborted();
    rows.push({
      ...attempt,
      number,
      diffs: await compareTrees({ sessionId, from: "before:1", to: "current" }, signal),
    });
  }
  return rows;
}

/** Compares a session's attempts by result, changes, time and cost. */
export function Attempts({ session }: { session: Session }): ReactNode {
  const rows = useLoaded((signal) => load(session, signal), JSON.stringify(session.attempts));
  const [shownId, show] = useState<string>();
  const shown = rows.value?.find(({ sessionId }) => sessionId === shownId);
  const columns: Column<Row>[] = [
    {
      title: "Attempt",
      cell: ({ number, session: { id, settings } }) => (
        <>
          <Link href={`/s/${id}`}>Attempt {number}</Link>
          <small>{settings && describeAgent(settings)}</small>
        </>
      ),
    },
    { title: "Result", cell: describeAttempt },
    {
      title: "Changes",
      cell: ({ sessionId, diffs }) => (
        <Button
          aria-pressed={sessionId === shownId}
          onClick={(): void => show(sessionId === shownId ? undefined : sessionId)}
        >
          {describeSize(sizeOf(diffs))}
        </Button>
      ),
    },
    { title: "Time", kind: "number", cell: ({ durationMs }) => (durationMs === undefined ? "" : duration(durationMs)) },
    { title: "Cost", kind: "number", cell: ({ session: { usage } }) => describeCost(usage?.costUsd) },
  ];
  return (
    <>
      <h2>Attempts</h2>
      <Table label="Attempts" columns={columns} rows={rows} keyOf={({ sessionId }): string => sessionId} />
      {shown && (
        <section aria-label={`Changes of attempt ${shown.number}`}>
          <ChangedFiles key={shownId} value={shown.diffs} empty="It changed no file." />
        </section>
      )}
    </>
  );
}
