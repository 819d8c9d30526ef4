import type { Clock } from "@baton/runtime";
import {
  ClusterMetrics,
  type ClusterStats,
  parseTraceparent,
  type Telemetry,
  traceparentOfTurn,
} from "@baton/telemetry";
import type { Logger } from "pino";
import type { Chunk, EndedTurn, SessionEdit } from "../session/edit.ts";
import { isPersonal, nodeView } from "../session/fleet.ts";
import { isOpenToNewNodes } from "../session/placement/place.ts";
import { type OpenTurn, viewOf } from "../session/state.ts";
import type { Transaction } from "../session/transaction.ts";
import { countBusySessions, countLines } from "../store/census.ts";
import { readNodes } from "../store/nodes.ts";
import { readWorkingSessions } from "../store/sessions.ts";
import type { Store } from "../store/store.ts";
import { readCurrentCalls } from "./current-calls.ts";
import { type Connection, type Reach, reachChecker } from "./health.ts";
import { TraceExporter } from "./trace-exporter.ts";

async function readCensus({ sql }: Store, clock: Clock): Promise<ClusterStats> {
  const [nodes, sessions, lines, working] = await Promise.all([
    readNodes(sql),
    countBusySessions(sql),
    countLines(sql),
    readWorkingSessions(sql),
  ]);
  const oldestCallMs = { tool: 0, model: 0 };
  for (const { kind, startedAtMs } of (await readCurrentCalls(sql, working.map(viewOf))).values()) {
    if (kind !== "subagent") oldestCallMs[kind] = Math.max(oldestCallMs[kind], clock.now() - startedAtMs);
  }
  const serverSlotsWanted = [
    ...nodes.filter((node) => !isPersonal(node)).map(({ running }) => running),
    ...lines.filter(({ line }) => line && isOpenToNewNodes(line)).map(({ count }) => count),
  ].reduce((total, count) => total + count, 0);
  return { nodes: nodes.map(nodeView), sessions, serverSlotsWanted, oldestCallMs };
}

function traceIdOf(turn: OpenTurn): string | undefined {
  return parseTraceparent(traceparentOfTurn(turn))?.traceId;
}

/** Turns what this coordinator commits into logs and metrics, and owns the exporter of traces. Each commit is seen by one coordinator alone. */
export class Monitor {
  readonly telemetry: Telemetry | undefined;
  readonly reach: () => Promise<Reach>;
  readonly #clock: Clock;
  readonly #log: Logger;
  /** A person at a terminal has no use for a line about each turn that went well. */
  readonly #routine = process.stderr.isTTY ? "debug" : "info";
  readonly #metrics?: ClusterMetrics;
  readonly exporter?: TraceExporter;

  constructor(telemetry: Telemetry | undefined, store: Store, bus: Connection, clock: Clock, log: Logger) {
    this.#clock = clock;
    this.telemetry = telemetry;
    this.reach = reachChecker(store, bus);
    this.#log = log;
    this.#metrics =
      telemetry?.metrics && new ClusterMetrics(telemetry.metrics.meter, () => readCensus(store, clock), this.reach);
    this.exporter = telemetry?.traces && new TraceExporter(telemetry.traces, store.sql);
  }

  /** Makes a node's call to append, and times it if metrics are on. */
  timeAppend<Result>(append: () => Promise<Result>): Promise<Result> {
    const metrics = this.#metrics;
    if (!metrics) return append();
    const startedMs = this.#clock.monotonic();
    return append().finally(() => metrics.committed(this.#clock.monotonic() - startedMs));
  }

  appended(chunks: readonly Chunk[]): void {
    if (!this.#metrics) return;
    for (const { records } of chunks) for (const record of records) this.#metrics.stored(record);
  }

  changed(tx: Transaction): void {
    for (const edit of tx.sessions.all()) {
      if (edit.effects.deleted) continue;
      this.appended(edit.effects.chunks);
      for (const turn of edit.effects.endedTurns) this.#ended(edit, turn, tx);
      if (edit.effects.assigned) this.#assigned(edit, tx);
    }
  }

  async stop(): Promise<void> {
    await this.telemetry?.stop(this.exporter?.stop());
  }

  #assigned(edit: SessionEdit, tx: Transaction): void {
    const { id: sessionId, status } = edit.session;
    const { open: openTurn, number: turn } = edit.session.turn;
    const first = edit.effects.assigned?.records[0];
    if (first?.type === "user_message") this.#metrics?.placed(tx.nowMs - status.waitingSinceMs);
    if (first?.type !== "node_changed" || first.reason !== "failover" || !openTurn) return;
    this.#metrics?.failedOver();
    const traceId = traceIdOf(openTurn);
    this.#log.warn({ sessionId, traceId, turn, from: first.from, node: first.node }, "A turn has failed over");
  }

  #ended(edit: SessionEdit, ended: EndedTurn, tx: Transaction): void {
    const { id: sessionId } = edit.session;
    const { reason, turn, node } = ended;
    const durationMs = Math.round(tx.nowMs - ended.acceptedAtMs);
    const problem = edit.records.find((record) => record.type === "error" && record.turn === turn);
    const code = problem?.type === "error" ? problem.code : undefined;
    const fields = { sessionId, traceId: traceIdOf(ended), turn, node, reason, code, durationMs };
    this.#log[reason === "failed" ? "warn" : this.#routine](fields, "A turn has ended");
    this.#metrics?.turnEnded(reason, durationMs);
  }
}
