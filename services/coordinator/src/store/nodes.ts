import {
  BatonError,
  type Enrolment,
  type EnrolRequest,
  type HeartbeatReply_Held,
  type HelloRequest,
  NodeProfile,
} from "@baton/protocol";
import { eq } from "drizzle-orm";
import type { NodeState } from "../session/fleet.ts";
import { spendUse } from "./credentials.ts";
import { randomId, sha256 } from "./identity.ts";
import { nodes } from "./schema.ts";
import { lockPlacement, nowMs, type Query, type Sql, type Store } from "./store.ts";

export function readNodes(sql: Sql): Query<NodeState> {
  return sql`
    select id, name, profile, boot, standing, draining, drain_by_ms, leaving, seen_at_ms,
      (select count(*)::int from sessions where holder = nodes.id and holds_slot) as running
    from nodes where standing <> 'removed' order by name`;
}

export async function findNodeBySecret({ db }: Store, secret: string): Promise<typeof nodes.$inferSelect | undefined> {
  const [node] = await db
    .select()
    .from(nodes)
    .where(eq(nodes.hash, sha256(secret)));
  return node;
}

/** Of removed nodes whose last NATS credential may not have expired yet. */
export async function readRemovedKeys({ sql }: Store): Promise<string[]> {
  const rows = await sql`select nats_public_key from nodes where revoked_until_ms > ${nowMs(sql)} order by 1`;
  return rows.map((row) => row.natsPublicKey);
}

export async function readNatsKey({ sql }: Store, id: string): Promise<string | undefined> {
  const [row] = await sql`select nats_public_key from nodes where id = ${id} and standing <> 'removed'`;
  return row?.natsPublicKey;
}

/** Other removed nodes stay, to be told so if they come back. */
export async function deleteForgottenNodes({ sql }: Store): Promise<void> {
  await sql`delete from nodes where revoked_until_ms < ${nowMs(sql)} and profile::text like '%"ephemeral":true%'`;
  await sql`delete from purges where node_id not in (select id from nodes where standing <> 'removed')`;
}

/** The invite is spent only if the node is enrolled. */
export function enrolNode({ sql }: Store, invite: string, request: EnrolRequest): Promise<Enrolment> {
  const { name, natsPublicKey } = request;
  const hash = sha256(request.secret);
  return sql.begin(async (tx) => {
    await lockPlacement(tx);
    const [known] = await tx<Enrolment[]>`
      select id as node_id, name from nodes where hash = ${hash} and standing <> 'removed'`;
    if (known) return known;
    if (!(await spendUse(tx, "invite", invite))) {
      throw new BatonError(
        "unauthenticated",
        "This invite is used up, expired or revoked. Make another with `baton node invite`.",
      );
    }
    const [enrolled] = await tx<Enrolment[]>`
      insert into nodes (id, name, hash, nats_public_key, profile, standing)
      values (${randomId()}, ${name}, ${hash}, ${natsPublicKey}, ${JSON.stringify(NodeProfile.create())}::text::json, 'dead')
      on conflict do nothing returning id as node_id, name`;
    if (enrolled) return enrolled;
    const message = `A node named ${name} exists. Pass another --name, or free it with \`baton node remove ${name}\`.`;
    throw new BatonError("conflict", message);
  });
}

/** Changes a node between placements, never during one. */
async function changeNode<Row extends object>({ sql }: Store, change: Query<Row>): Promise<Row | undefined> {
  const [, [row]] = await sql.batch([lockPlacement(sql), change]);
  return row;
}

export function startBoot(
  store: Store,
  id: string,
  { boot, profile }: HelloRequest,
): Promise<{ name: string; natsPublicKey: string; seenAtMs: number } | undefined> {
  const { sql } = store;
  return changeNode(
    store,
    sql`
      update nodes set boot = ${boot}, profile = ${JSON.stringify(profile)}::text::json, standing = 'live',
        leaving = false, seen_at_ms = ${nowMs(sql)}
      where id = ${id} and standing <> 'removed' and (boot < ${boot} or boot = ${boot} and standing <> 'dead')
      returning name, nats_public_key, seen_at_ms`,
  );
}

export function endBoot(store: Store, id: string, boot: number): Promise<{ profile: NodeProfile } | undefined> {
  return changeNode(
    store,
    store.sql`
      update nodes set standing = 'dead' where id = ${id} and boot = ${boot} and standing in ('live', 'silent')
      returning profile`,
  );
}

export async function setDraining(store: Store, id: string, draining: boolean, byMs: number): Promise<void> {
  await changeNode(store, store.sql`update nodes set draining = ${draining}, drain_by_ms = ${byMs} where id = ${id}`);
}

/** Its key is revoked for twice a credential's life, which allows for clocks that differ. */
export async function removeNode(store: Store, id: string, credentialMs: number): Promise<void> {
  await changeNode(
    store,
    store.sql`
      with forgotten as (delete from purges where node_id = ${id})
      update nodes set standing = 'removed', revoked_until_ms = ${nowMs(store.sql)} + ${2 * credentialMs}::float8
      where id = ${id}`,
  );
}

export interface Beat {
  nodeId: string;
  boot: number;
  echo: number;
  leaving: boolean;
  leaseMs: number;
}

/**
 * Renews a lease. Returning from silence, or leaving, is `changing`: it waits for any placement that is under way, so
 * what the node is then told it holds is not about to be given away.
 */
export async function renewLease(store: Store, beat: Beat, changing: boolean): Promise<boolean> {
  const { sql } = store;
  const renew = sql`
    update nodes set seen_at_ms = ${nowMs(sql)}, standing = 'live', leaving = leaving or ${beat.leaving}
    where id = ${beat.nodeId} and boot = ${beat.boot} and ${beat.echo}::float8 > ${nowMs(sql)} - ${beat.leaseMs}::float8
      and ${changing ? sql`standing in ('live', 'silent')` : sql`standing = 'live' and leaving >= ${beat.leaving}`}
    returning id`;
  return (changing ? await changeNode(store, renew) : (await renew)[0]) !== undefined;
}

export interface NodeFacts {
  node?: { name: string; boot: number; standing: NodeState["standing"]; nowMs: number };
  held: HeartbeatReply_Held[];
  present: { id: string; epoch: number; node: string }[];
  purge: string[];
  coordinatorUrls: string[];
}

export async function readNodeFacts(
  { sql }: Store,
  id: string,
  present: string[],
  purged: string[],
): Promise<NodeFacts> {
  if (purged.length > 0) await sql`delete from purges where node_id = ${id} and session_id = any(${purged}::text[])`;
  const [[node], held, found, purge, coordinators] = await sql.batch([
    sql<
      NonNullable<NodeFacts["node"]>[]
    >`select name, boot, standing, ${nowMs(sql)} as now_ms from nodes where id = ${id}`,
    sql<NodeFacts["held"]>`select id as session_id, epoch, control_version from sessions where holder = ${id}`,
    sql<NodeFacts["present"]>`select id, epoch, node from sessions where id = any(${present}::text[])`,
    sql<{ sessionId: string }[]>`select session_id from purges where node_id = ${id} limit 100`,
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

/** The database's time, and the nodes whose lease has lapsed by it. */
export async function readLapsed(sql: Sql, leaseMs: number): Promise<{ nowMs: number; ids: string[] }> {
  const [row] = await sql<{ nowMs: number; ids: string[] }[]>`
    select now_ms, array(select id from nodes where standing = 'live' and seen_at_ms < now_ms - ${leaseMs}::float8) as ids
    from (select ${nowMs(sql)} as now_ms) clock`;
  return row ?? { nowMs: 0, ids: [] };
}

export async function silenceNodes(store: Store, unseenSinceMs: number): Promise<void> {
  await changeNode(
    store,
    store.sql`update nodes set standing = 'silent' where standing = 'live' and seen_at_ms < ${unseenSinceMs}`,
  );
}

/** Notes that this coordinator is at `url`, and forgets any URL not noted in the last hour. */
export async function announceCoordinator({ sql }: Store, url: string): Promise<void> {
  await sql.batch([
    sql`insert into coordinators values (${url}, ${nowMs(sql)}) on conflict (url) do update set seen_at_ms = excluded.seen_at_ms`,
    sql`delete from coordinators where seen_at_ms < ${nowMs(sql)} - 3600000`,
  ]);
}

export function readCoordinators(sql: Sql): Query<{ url: string }> {
  return sql<{ url: string }[]>`select url from coordinators order by url`;
}
