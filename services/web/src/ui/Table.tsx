import type { ReactNode } from "react";
import type { Loaded } from "./hooks.ts";

export interface Column<Row> {
  title: string;
  cell(row: Row): ReactNode;
  /** Numbers stand to the right. So do a row's buttons, whose title only a screen reader gets. */
  kind?: "number" | "actions";
}

interface TableProps<Row> {
  label: string;
  columns: Column<Row>[];
  rows: Loaded<readonly Row[]>;
  keyOf(row: Row): string;
  /** Stands in for a table with no rows. It should give the next step. */
  empty?: ReactNode;
}

/** Where there is no room for its columns, each row becomes a block of labelled lines. */
export function Table<Row>({ label, columns, rows: { value, failure }, keyOf, empty }: TableProps<Row>): ReactNode {
  if (failure) {
    return (
      <p className="empty" role="alert">
        {failure}
      </p>
    );
  }
  if (!value?.length) return value && empty && <div className="empty">{empty}</div>;
  return (
    <div className="listing" data-wide={columns.length > (columns.some(({ kind }) => kind === "actions") ? 3 : 4)}>
      <table aria-label={label}>
        <thead>
          <tr>
            {columns.map(({ title, kind }) => (
              <th key={title} data-kind={kind}>
                <span className={kind === "actions" ? "unseen" : undefined}>{title}</span>
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {value.map((row) => (
            <tr key={keyOf(row)}>
              {columns.map(({ title, kind, cell }) => (
                <td key={title} data-kind={kind} data-title={title}>
                  <div>{cell(row)}</div>
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}
