import type { Client } from "@baton/client";
import { type Attempt, describeAgent, describeCost, type Session } from "@baton/protocol";
import { describeAttempt } from "@baton/transcript";
import { type DiffSize, describeSize, diffTrees, sizeOf } from "@baton/workspace/diff";
import { readTree } from "../files/trees.ts";
import { note, print, printTable, shortId } from "../output/output.ts";
import { duration } from "../output/time.ts";

export interface Compared extends Attempt {
  session: Session;
  changes: DiffSize;
}

export async function compareAttempts(client: Client, parent: Session): Promise<Compared[]> {
  const compared: Compared[] = [];
  for (const attempt of await client.attempts(parent)) {
    const { sessionId } = attempt;
    const [from, to] = await Promise.all([
      readTree(client, sessionId, "before:1"),
      readTree(client, sessionId, "current"),
    ]);
    compared.push({ ...attempt, changes: sizeOf(await diffTrees({ from, to, blobs: client.blobs(sessionId) })) });
  }
  return compared;
}

export function printAttempts(attempts: readonly Compared[]): void {
  if (attempts.length === 0) return;
  const rows = attempts.map((attempt) => {
    const { id, settings, usage, node } = attempt.session;
    const time = attempt.durationMs === undefined ? "-" : duration(attempt.durationMs);
    return [
      shortId(id),
      node || "-",
      settings ? describeAgent(settings) : "",
      describeAttempt(attempt),
      describeSize(attempt.changes),
      time,
      describeCost(usage?.costUsd),
    ];
  });
  print("");
  printTable(["ATTEMPT", "NODE", "AGENT", "RESULT", "CHANGES", "TIME", "COST"], rows);
  note("Each is a session: `baton files diff ID` shows its changes, and `baton run --session ID` goes on with it.");
}
