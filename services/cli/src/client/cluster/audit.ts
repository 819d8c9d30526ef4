import { connect } from "@baton/client";
import { type AuditEntry, safeLine } from "@baton/protocol";
import { type JsonFlag, note, printJson, printTable } from "../output/output.ts";

const shownAtMost = 1000;

/** Oldest first, as a log reads. The table holds only the newest entries. */
export async function audit({ since, user, json }: JsonFlag & { since?: number; user?: string }): Promise<void> {
  const { access } = connect().api;
  const sinceMs = since === undefined ? 0 : Math.max(Date.now() - since, 0);
  const entries: AuditEntry[] = [];
  let cursor = "";
  do {
    const page = await access.readAudit({ sinceMs, user, cursor });
    entries.push(...page.entries);
    cursor = page.nextCursor;
  } while (cursor && (json || entries.length < shownAtMost));
  entries.reverse();
  if (json) return printJson(entries);
  if (entries.length === 0) return note("Nothing was recorded.");
  // Swedish writes dates as ISO 8601 does, and this keeps the local time zone.
  const time = new Intl.DateTimeFormat("sv", { dateStyle: "short", timeStyle: "medium" });
  printTable(
    ["TIME", "USER", "ACTION", "TARGET", "DETAIL"],
    entries.map((entry) => [
      time.format(entry.atMs),
      entry.user,
      entry.action,
      entry.target,
      safeLine(entry.detail, 100),
    ]),
  );
  if (cursor) note(`These are the newest ${entries.length}. --json prints them all.`);
}
