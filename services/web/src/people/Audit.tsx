import type { AuditEntry } from "@baton/protocol";
import type { ReactNode } from "react";
import { Link } from "wouter";
import { client } from "../state/client.ts";
import { dateTime } from "../ui/format.ts";
import { useLoaded } from "../ui/hooks.ts";
import { type Column, Table } from "../ui/Table.tsx";

const shown = 50;

const columns: Column<AuditEntry & { key: string }>[] = [
  { title: "When", cell: ({ atMs }) => dateTime(atMs) },
  { title: "User", cell: ({ user }) => user },
  { title: "Action", cell: ({ action }) => action },
  {
    title: "Target",
    cell: ({ action, target }) =>
      action.startsWith("session.") ? <Link href={`/s/${target}`}>{target.slice(0, 8)}</Link> : target,
  },
  { title: "Detail", cell: ({ detail }) => detail.slice(0, 100) },
];

export function Audit(): ReactNode {
  const rows = useLoaded(async () => {
    const { entries } = await client.api.access.readAudit();
    return entries.slice(0, shown).map((entry, index) => ({ ...entry, key: String(index) }));
  });
  return (
    <>
      <h2>Audit</h2>
      <p>
        The newest {shown} entries. <code>baton audit</code> prints them all.
      </p>
      <Table label="Audit" columns={columns} rows={rows} keyOf={({ key }): string => key} />
    </>
  );
}
