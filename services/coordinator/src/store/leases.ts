import type { HeartbeatReply_Held } from "@baton/protocol";
import { and, eq, gt, gte, lt, min, or, type SQL, sql as template } from "drizzle-orm";
import type { NodeState } from "../session/fleet.ts";
import { anyOf, db, nowMs, type Params, prepare, type Query, renamed, run, type Sql } from "./database/query.ts";
import { changeNode, mayBeRunning, readCoordinators } from "./nodes.ts";
import { nodes, purges, sessions } from "./schema.ts";
import type { Store } from "./store.ts";

export interface Beat {
  nodeId: string;
  boot: number;
  echo: number;
  leaving: boolean;
  sleeping: boolean;
  leaseMs: number;
}

const isLive = eq(nodes.standing, "live");

function prepareRenewal(
  mayRenew: (p: Params<Beat>) => SQL | undefined,
  kept: { revision?: SQL } = {},
): (sql: Sql, beat: Beat) => Query<{ id: string }> {
  return prepare((p: Params<Beat>) => {
    const isRecent = gt(p.echo, template`${nowMs} - ${p.leaseMs}`);
    return db
      .update(nodes)
      .set({
        seenAtMs: nowMs,
        standing: "live",
        leaving: template`${nodes.leaving} or ${p.leaving}`,
        sleeping: p.sleeping,
        ...kept,
      })
      .where(and(eq(nodes.id, p.nodeId), eq(nodes.boot, p.boot), isRecent, mayRenew(p)))
      .returning({ id: nodes.id });
  });
}

const renewUnchanged = prepareRenewal(
  (p) => and(isLive, gte(nodes.leaving, p.leaving), eq(nodes.sleeping, p.sleeping)),
  { revision: template`${nodes.revision}` },
);
const renewChanging = prepareRenewal(() => mayBeRunning);

/**
 * Renews a lease. Pass `changing` if the node returns from silence, is leaving, or sleeps or wakes. The renewal then waits for any
 * placement under way, so that the node is not told it holds a session that is being given to another.
 */
export async function renewLease({ sql }: Store, beat: Beat, changing: boolean): Promise<boolean> {
  const row = changing ? await changeNode(sql, renewChanging(sql, beat)) : (await renewUnchanged(sql, beat))[0];
  return row !== undefined;
}

export interface NodeFacts {
  node?: { name: string; boot: number; standing: NodeState["standing"]; nowMs: number };
  held: HeartbeatReply_Held[];
  present: { id: string; epoch: number; node: string }[];
  purge: string[];
  coordinatorUrls: string[];
}

const readStanding = prepare((p: Params<{ id: string }>) =>
  db
    .select({ name: nodes.name, boot: nodes.boot, standing: nodes.standing, nowMs: nowMs.as("nowMs") })
    .from(nodes)
    .where(eq(nodes.id, p.id)),
);

const readHeld = prepare((p: Params<{ id: string }>) => {
  const { id, epoch, controlVersion, holder } = sessions;
  return db
    .select({ sessionId: renamed(id, "sessionId"), epoch, controlVersion })
    .from(sessions)
    .where(eq(holder, p.id));
});

const readPresent = prepare((p: Params<{ ids: string[] }>) => {
  const { id, epoch, node } = sessions;
  return db.select({ id, epoch, node }).from(sessions).where(anyOf(id, p.ids));
});

const readPurges = prepare((p: Params<{ id: string }>) =>
  db.select({ sessionId: purges.sessionId }).from(purges).where(eq(purges.nodeId, p.id)).limit(100),
);

export async function readNodeFacts(
  { sql }: Store,
  id: string,
  present: string[],
  purged: string[],
): Promise<NodeFacts> {
  if (purged.length > 0) {
    await run(sql, db.delete(purges).where(and(eq(purges.nodeId, id), anyOf(purges.sessionId, purged))));
  }
  const [[node], held, found, purge, coordinators] = await sql.batch([
    readStanding(sql, { id }),
    readHeld(sql, { id }),
    readPresent(sql, { ids: present }),
    readPurges(sql, { id }),
    readCoordinators(sql),
  ]);
  return {
    node,
    held,
    present: found,
    purge: purge.map((row) => row.sessionId),
    coordinatorUrls: coordinators.map((row) => row.url),
  };
}

/** A renewal that lies in the future was made before the clock was set back, and says nothing of the node since. */
function hasLapsed(atMs: SQL, leaseMs: SQL): SQL | undefined {
  const isOld = lt(nodes.seenAtMs, template`${atMs} - ${leaseMs}::float8`);
  return and(isLive, or(isOld, gt(nodes.seenAtMs, template`${nowMs} + ${leaseMs}::float8 / 2`)));
}

interface Lapsed {
  nowMs: number;
  ids: string[];
  /** The oldest renewal of a live node. */
  oldestMs: number | null;
}

const lapsed = prepare((p: Params<{ leaseMs: number }>) => {
  const isLapsed = hasLapsed(template`clock.now_ms`, p.leaseMs);
  const oldest = db
    .select({ atMs: min(nodes.seenAtMs) })
    .from(nodes)
    .where(isLive);
  return template<Lapsed[]>`
    select now_ms, array${db.select({ id: nodes.id }).from(nodes).where(isLapsed)} as ids, ${oldest} as oldest_ms
    from (select ${nowMs} as now_ms) clock`;
});

/** The database's time, and the nodes whose lease has lapsed by it. */
export async function readLapsed(sql: Sql, leaseMs: number): Promise<Lapsed> {
  const [row] = await lapsed(sql, { leaseMs });
  return row ?? { nowMs: 0, ids: [], oldestMs: null };
}

export async function silenceNodes({ sql }: Store, atMs: number, leaseMs: number): Promise<void> {
  const isLapsed = hasLapsed(template`${atMs}::float8`, template`${leaseMs}`);
  await changeNode(sql, run(sql, db.update(nodes).set({ standing: "silent" }).where(isLapsed)));
}
