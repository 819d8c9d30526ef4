import {
  type AgentOffers,
  BatonError,
  type Enrolment,
  type EnrolRequest,
  NodeProfile,
  type StartBootRequest,
} from "@baton/protocol";
import { and, count, eq, gt, inArray, isNotNull, lt, ne, notInArray, or, sql as template } from "drizzle-orm";
import type { NodeState } from "../session/fleet.ts";
import { writeAudit } from "./audit.ts";
import { spendUse } from "./credentials.ts";
import { db, nowMs, prepare, type Query, renamed, run, type Sql } from "./database/query.ts";
import { lockPlacement, transaction } from "./database/transaction.ts";
import { randomId, sha256 } from "./identity.ts";
import { coordinators, nodes, purges, sessions } from "./schema.ts";
import type { Store } from "./store.ts";

const isMember = ne(nodes.standing, "removed");
/** The node's process is not known to have ended. */
export const mayBeRunning = inArray(nodes.standing, ["live", "silent"]);

const members = prepare(() => {
  const { id, name, profile, boot, standing, draining, drainByMs, leaving, sleeping, seenAtMs, owner, ownerRole } =
    nodes;
  const running = template<number>`${db.$count(sessions, and(eq(sessions.holder, id), sessions.holdsSlot))}`;
  return db
    .select({
      id,
      name,
      profile,
      boot,
      standing,
      draining,
      drainByMs,
      leaving,
      sleeping,
      seenAtMs,
      owner,
      ownerRole,
      running: running.as("running"),
    })
    .from(nodes)
    .where(isMember)
    .orderBy(name);
});

export function readNodes(sql: Sql): Query<NodeState> {
  return members(sql, {});
}

export interface FleetSummary {
  /** Differs whenever a member has changed, other than by renewing its lease. */
  revision: number;
  /** Slots in use, by the id of each node that has any. */
  running: Record<string, number> | null;
}

const fleetSummary = prepare(() => {
  const slots = db
    .select({ holder: sessions.holder, count: count().as("count") })
    .from(sessions)
    .where(and(isNotNull(sessions.holder), sessions.holdsSlot))
    .groupBy(sessions.holder);
  return template<FleetSummary[]>`
    select (select coalesce(sum(${nodes.revision}), 0) from ${nodes} where ${isMember}) as revision,
      (select json_object_agg(holder, count) from ${slots} slots) as running`;
});

/** One row, however many nodes there are. */
export function readFleetSummary(sql: Sql): Query<FleetSummary> {
  return fleetSummary(sql, {});
}

export async function findNodeBySecret({ sql }: Store, secret: string): Promise<typeof nodes.$inferSelect | undefined> {
  const hash = sha256(secret);
  const [node] = await run(sql, db.select().from(nodes).where(eq(nodes.hash, hash)));
  return node;
}

const natsKey = { natsPublicKey: nodes.natsPublicKey };

/** The keys of removed nodes whose last NATS credential may not have expired yet. */
export async function readRemovedKeys({ sql }: Store): Promise<string[]> {
  const revoked = db.select(natsKey).from(nodes).where(gt(nodes.revokedUntilMs, nowMs)).orderBy(nodes.natsPublicKey);
  return (await run(sql, revoked)).map((row) => row.natsPublicKey);
}

export async function readNatsKey({ sql }: Store, id: string): Promise<string | undefined> {
  const isWanted = and(eq(nodes.id, id), isMember);
  const [row] = await run(sql, db.select(natsKey).from(nodes).where(isWanted));
  return row?.natsPublicKey;
}

/** Deletes removed nodes that were ephemeral. The others stay, to be told of their removal if they come back. */
export async function deleteForgottenNodes({ sql }: Store): Promise<void> {
  // Postgres's JSON operators refuse a document that holds a NUL, as a node's label may.
  const isEphemeral = template`${nodes.profile}::text like '%"ephemeral":true%'`;
  const memberIds = db.select({ id: nodes.id }).from(nodes).where(isMember);
  await run(sql, db.delete(nodes).where(and(lt(nodes.revokedUntilMs, nowMs), isEphemeral)));
  await run(sql, db.delete(purges).where(notInArray(purges.nodeId, memberIds)));
}

/** The invite is spent only if the node is enrolled. */
export function enrolNode(store: Store, invite: string, request: EnrolRequest): Promise<Enrolment> {
  const { name, natsPublicKey } = request;
  const hash = sha256(request.secret);
  const enrolment = { nodeId: renamed(nodes.id, "nodeId"), name: nodes.name };
  return transaction(store, async (sql) => {
    await lockPlacement(sql);
    const isRepeat = and(eq(nodes.hash, hash), isMember);
    const [known] = await run(sql, db.select(enrolment).from(nodes).where(isRepeat));
    if (known) return known;
    const spent = await spendUse(sql, "invite", invite);
    if (!spent) {
      throw new BatonError(
        "unauthenticated",
        "This invite is used up, expired or revoked. Make another with `baton node invite`.",
      );
    }
    // Any other role on an invite means that an operator made it.
    const owner = { owner: spent.userId, ownerRole: spent.role === "member" ? "member" : "operator" } as const;
    const row = {
      ...owner,
      id: randomId(),
      name,
      hash,
      natsPublicKey,
      profile: NodeProfile.create(),
      standing: "dead" as const,
    };
    const [enrolled] = await run(sql, db.insert(nodes).values(row).onConflictDoNothing().returning(enrolment));
    if (enrolled) {
      await writeAudit(sql, { userId: spent.userId, action: "node.join", target: name });
      return enrolled;
    }
    const message = `A node named ${name} exists. Pass another --name, or free it with \`baton node remove ${name}\`.`;
    throw new BatonError("conflict", message);
  });
}

/** Runs a statement under the placement lock, so that no placement sees the node change half way. */
export async function changeNode<Row extends object>(sql: Sql, change: Query<Row>): Promise<Row | undefined> {
  const [, [row]] = await sql.batch([lockPlacement(sql), change]);
  return row;
}

export function startBoot(
  { sql }: Store,
  id: string,
  { boot, profile }: StartBootRequest,
): Promise<{ name: string; owner: string; natsPublicKey: string; seenAtMs: number } | undefined> {
  const isCurrent = or(lt(nodes.boot, boot), and(eq(nodes.boot, boot), ne(nodes.standing, "dead")));
  const start = db
    .update(nodes)
    .set({ boot, profile, standing: "live", leaving: false, sleeping: false, seenAtMs: nowMs })
    .where(and(eq(nodes.id, id), isMember, isCurrent))
    .returning({ ...natsKey, name: nodes.name, owner: nodes.owner, seenAtMs: nodes.seenAtMs });
  return changeNode(sql, run(sql, start));
}

export function endBoot({ sql }: Store, id: string, boot: number): Promise<{ profile: NodeProfile } | undefined> {
  const end = db
    .update(nodes)
    // The guardian reports at once. Of a node that had fallen silent, the last heartbeat says more.
    .set({
      standing: "dead",
      seenAtMs: template`case when ${nodes.standing} = 'live' then ${nowMs} else ${nodes.seenAtMs} end`,
    })
    .where(and(eq(nodes.id, id), eq(nodes.boot, boot), mayBeRunning))
    .returning({ profile: nodes.profile });
  return changeNode(sql, run(sql, end));
}

/** Does nothing once that boot is over. */
export async function setAgents({ sql }: Store, id: string, { boot, agents }: AgentOffers): Promise<void> {
  const isThatBoot = and(eq(nodes.id, id), eq(nodes.boot, boot));
  const [node] = await run(sql, db.select({ profile: nodes.profile }).from(nodes).where(isThatBoot));
  if (!node) return;
  await changeNode(
    sql,
    run(
      sql,
      db
        .update(nodes)
        .set({ profile: { ...node.profile, agents } })
        .where(isThatBoot),
    ),
  );
}

export async function setDraining({ sql }: Store, id: string, draining: boolean, drainByMs: number): Promise<void> {
  await changeNode(sql, run(sql, db.update(nodes).set({ draining, drainByMs }).where(eq(nodes.id, id))));
}

/** The node's NATS key is revoked for twice a credential's life, which allows for clocks that differ. */
export async function removeNode({ sql }: Store, id: string, credentialMs: number): Promise<void> {
  const revokedUntilMs = template`${nowMs} + ${2 * credentialMs}`;
  await sql.batch([
    lockPlacement(sql),
    run(sql, db.delete(purges).where(eq(purges.nodeId, id))),
    run(sql, db.update(nodes).set({ standing: "removed", revokedUntilMs }).where(eq(nodes.id, id))),
  ]);
}

const coordinatorKeptMs = 3_600_000;

/** Notes that this coordinator is at `url`, and forgets any URL not noted in the last hour. */
export async function announceCoordinator({ sql }: Store, url: string): Promise<void> {
  const seen = { seenAtMs: nowMs };
  const note = db
    .insert(coordinators)
    .values({ url, ...seen })
    .onConflictDoUpdate({ target: coordinators.url, set: seen });
  const forget = db.delete(coordinators).where(lt(coordinators.seenAtMs, template`${nowMs} - ${coordinatorKeptMs}`));
  await sql.batch([run(sql, note), run(sql, forget)]);
}

const coordinatorUrls = prepare(() =>
  db.select({ url: coordinators.url }).from(coordinators).orderBy(coordinators.url),
);

export function readCoordinators(sql: Sql): Query<{ url: string }> {
  return coordinatorUrls(sql, {});
}
