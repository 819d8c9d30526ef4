import type postgres from "postgres";
import type { Sql } from "./store.ts";

/** Rows as a parameter for `json_to_recordset`. */
export function jsonOf(sql: Sql, rows: readonly object[]): postgres.Fragment {
  return sql`${JSON.stringify(rows)}::text::json`;
}

/** Many `bytea`s as one parameter, and where `substr` finds each. An array is escaped and scanned a byte at a time. */
export function joinBytes(parts: readonly Uint8Array[]): {
  joined: Buffer;
  spans: { start: number; length: number }[];
} {
  let end = 0;
  const spans = parts.map(({ length }) => {
    end += length;
    return { start: end - length + 1, length };
  });
  return { joined: Buffer.concat(parts), spans };
}
