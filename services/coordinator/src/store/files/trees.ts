import { limits, type Moment, type TreeName } from "@baton/protocol";
import { and, desc, eq, lte, type SQL, sql as template } from "drizzle-orm";
import type { SessionEdit } from "../../session/edit.ts";
import { checkpointTrees, type FileEffect, type InlinePack } from "../../session/files.ts";
import { joinBytes } from "../database/join-bytes.ts";
import { anyOf, db, nowMs, type Params, prepare, type Query, run, type Sql } from "../database/query.ts";
import { hexOf, recordset } from "../database/recordset.ts";
import { sharePacks } from "../database/transaction.ts";
import { sessions } from "../schema.ts";
import { grants, packFiles, packs, trees } from "../schema-files.ts";
import { collectionRequest, requestCollection } from "./collections.ts";
import { copyGrants } from "./grants.ts";
import { firstSweepMs } from "./packs.ts";

export type TreeRow = typeof trees.$inferSelect;

const { sessionId, name, number, root, turn, seq } = trees;
const endOfTime = 2 ** 31 - 1;

type Lookup = { sessionId: string } & Required<TreeName>;

function selectRoot(p: Params<Lookup> | Lookup): SQL<{ root: string | null }[]> {
  const matches = and(eq(sessionId, p.sessionId), eq(name, p.tree), lte(turn, p.turn), lte(seq, p.seq));
  return db.select({ root }).from(trees).where(matches).orderBy(desc(number)).limit(1).getSQL() as SQL<never>;
}

const lookupOf = (session: string, { tree, turn = endOfTime, seq = endOfTime }: TreeName): Lookup => ({
  sessionId: session,
  tree,
  turn,
  seq,
});

const findRoot = prepare((p: Params<Lookup>) => selectRoot(p));

/** Undefined if the tree had not been set by then, and null if it was not kept. */
export async function readRoot(sql: Sql, session: string, tree: TreeName): Promise<string | null | undefined> {
  return (await findRoot(sql, lookupOf(session, tree)))[0]?.root;
}

/** Oldest first. */
export function readTreeRows(sql: Sql, session: string): Query<TreeRow> {
  return run(sql, db.select().from(trees).where(eq(sessionId, session)).orderBy(name, number));
}

export function deleteTreeRows(sql: Sql, session: string, numbers: number[]): Query {
  return run(sql, db.delete(trees).where(and(eq(sessionId, session), anyOf(number, numbers))));
}

/** The present root of each of a session's trees. */
export function readRoots(sql: Sql, session: string): Query<Pick<TreeRow, "name" | "root">> {
  const latest = db.selectDistinctOn([name], { name, root }).from(trees).where(eq(sessionId, session));
  return run(sql, latest.orderBy(name, desc(number)));
}

/** `rows` selects a session, a name, a root, a turn and a `seq`. */
function insertTrees(rows: SQL): SQL {
  return template`insert into ${trees} (session_id, name, root, turn, seq, at_ms) select *, ${nowMs} from (${rows}) rows`;
}

export type NewTree = Pick<TreeRow, "sessionId" | "name" | "root" | "turn" | "seq">;

type NewPack = InlinePack & { sessionId: string };

/** Checkpoints as a statement's parameters. A row's `place` says which append of a batch it came in. */
export interface Checkpoints {
  trees: string;
  packs: string;
  packBytes: Uint8Array;
}

export function toCheckpoints(rows: readonly NewTree[], inline: readonly NewPack[]): Checkpoints {
  const { joined, spans } = joinBytes(inline.map(({ bytes }) => bytes));
  const described = inline.map(({ bytes: _, index, ...pack }, at) => ({ ...pack, index: hexOf(index), ...spans[at] }));
  return { trees: JSON.stringify(rows), packs: JSON.stringify(described), packBytes: joined };
}

/**
 * The `with` queries that store those checkpoints whose `place` meets `isWanted`. A round that changes a file waits for
 * its pack, its grant and its tree, so they share a statement.
 */
export function checkpointInserts(p: Params<Checkpoints>, isWanted: SQL = template`true`): SQL {
  const newTrees = recordset(p.trees, { sessionId, name, root, turn, seq, place: seq });
  const { id, index, keyId } = packs;
  const columns = { sessionId, id, index, keyId, count: seq, start: seq, length: seq, place: seq };
  const { relation, given } = recordset(p.packs, columns);
  const all = (bit: string): SQL => template`repeat(${template.raw(`'${bit}'`)}, ${given.count})::varbit`;
  const owner = db.select({ owner: sessions.owner }).from(sessions).where(eq(sessions.id, given.sessionId));
  const fileRows = template`
    select ${given.id}, substr(${p.packBytes}::bytea, ${given.start}, ${given.length}) from new_packs given`;
  const packRows = template`
    select ${given.id}, ${owner}, 'postgres', ${given.id}, ${given.length}, ${given.index}, true, null, ${nowMs},
      ${firstSweepMs}, ${given.keyId}
    from new_packs given`;
  const grantRows = template`
    select ${given.sessionId}, ${given.id}, ${all("1")}, ${all("0")}, ${nowMs} from new_packs given`;
  const sessionIds = template<
    string[]
  >`array(select "sessionId" from new_trees union all select "sessionId" from new_packs)`;
  return template`
    new_trees as (select "sessionId", name, root, turn, seq from ${newTrees.relation} where ${isWanted}),
    new_packs as (select * from ${relation} where ${isWanted}),
    written as (${db.insert(packFiles).select(fileRows).getSQL()}),
    packed as (${db.insert(packs).select(packRows).getSQL()}),
    granted as (${db.insert(grants).select(grantRows).getSQL()}),
    requested as (${collectionRequest(sessionIds, limits.storage.graceMs)}),
    named as (${insertTrees(template`select * from new_trees`)})`;
}

const insertCheckpoints = prepare((p: Params<Checkpoints>) => template`with ${checkpointInserts(p)} select`);

export function saveCheckpoints(sql: Sql, rows: readonly NewTree[], inline: readonly NewPack[] = []): Query[] {
  return rows.length + inline.length === 0 ? [] : [insertCheckpoints(sql, toCheckpoints(rows, inline))];
}

function copyTree(sql: Sql, from: string, source: TreeName, to: string, tree: string, at: Moment): Query {
  const copied = template`coalesce((${selectRoot(lookupOf(from, source))}), '')`;
  return run(
    sql,
    insertTrees(template`select ${to}::text, ${tree}::text, ${copied}, ${at.turn}::float8, ${at.seq}::int`),
  );
}

function copyHistory(sql: Sql, from: string, to: string, throughTurn: number): Query {
  const history = and(anyOf(name, checkpointTrees), lte(turn, Math.max(throughTurn, 0.5)));
  const rows = template`
    select ${to}::text, ${name}, ${root}, ${turn}, ${seq} from ${trees}
    where ${eq(sessionId, from)} and (${history} or ${name} = 'start' or ${name} like 'base:sent:%') order by ${number}`;
  return run(sql, insertTrees(rows));
}

function deleteTrees(sql: Sql, session: string): Query {
  return run(sql, db.delete(trees).where(eq(sessionId, session)));
}

/** The statements for an effect that is not part of every round. */
function queriesFor(sql: Sql, id: string, effect: Exclude<FileEffect, { kind: "set" | "pack" }> & Moment): Query[] {
  const collectNow = (): Query => requestCollection(sql, { sessionIds: [id], delayMs: 0 });
  switch (effect.kind) {
    case "copy": {
      const { from = id, tree, source = "current", withAttachments = false } = effect;
      const copy = copyTree(sql, from, { tree: source }, id, tree, effect);
      return from === id ? [copy] : [copy, copyGrants(sql, from, id, withAttachments), collectNow()];
    }
    case "rewind":
      return checkpointTrees.map((tree) => copyTree(sql, id, { ...effect.to, tree }, id, tree, effect));
    case "fork":
      return [
        copyHistory(sql, effect.from, id, effect.throughTurn),
        // The source's own base may be from a later turn, and a pull of the fork would then undo those.
        copyTree(sql, id, { tree: "start" }, id, "base", effect),
        copyGrants(sql, effect.from, id, true),
        collectNow(),
      ];
    case "drop": {
      const notKept = { sessionId: id, name: "current", root: null, turn: 0, seq: 0 };
      const emptied = { ...notKept, root: "", turn: effect.turn, seq: effect.seq };
      // It is no longer in use, so the time that an upload is given to be named doesn't apply.
      const unused = run(sql, db.update(grants).set({ usedAtMs: 0 }).where(eq(grants.sessionId, id)));
      return [deleteTrees(sql, id), unused, ...saveCheckpoints(sql, [notKept, emptied]), collectNow()];
    }
  }
}

/** Writes the file effects of a transaction that holds the sessions' locks. */
export function saveFiles(sql: Sql, edits: readonly SessionEdit[]): Query[] {
  const queries: Query[] = [];
  const rows: NewTree[] = [];
  const inline: NewPack[] = [];
  const flush = (): void => void queries.push(...saveCheckpoints(sql, rows.splice(0), inline.splice(0)));
  let touchesGrants = false;
  // A session may copy from one that changes in the same transaction, so it comes after. A new one comes last.
  const rank = ({ before, effects }: SessionEdit): number =>
    before ? Number(effects.files.some((effect) => "from" in effect)) : 2;
  for (const { session, effects } of edits.toSorted((a, b) => rank(a) - rank(b))) {
    const { id } = session;
    for (const effect of effects.files) {
      if (effect.kind === "pack") inline.push({ ...effect, sessionId: id });
      else if (effect.kind === "set") rows.push({ ...effect, sessionId: id, name: effect.tree });
      else {
        flush();
        queries.push(...queriesFor(sql, id, effect));
        touchesGrants = true;
      }
    }
  }
  flush();
  const deleted = edits.flatMap(({ session, effects }) => (effects.deleted ? [session.id] : []));
  if (deleted.length > 0) {
    queries.push(
      ...deleted.map((id) => deleteTrees(sql, id)),
      requestCollection(sql, { sessionIds: deleted, delayMs: 0 }),
    );
  }
  return touchesGrants ? [sharePacks(sql), ...queries] : queries;
}
