import { type Census, ClusterMetrics, type Telemetry, traceIdOf } from "@baton/telemetry";
import type { Logger } from "pino";
import { TurnExporter } from "../jobs/turn-exporter.ts";
import type { LinkHandlers } from "../link/link.ts";
import type { Wire } from "../link/wire.ts";
import type { Chunk, Draft, EndedTurn } from "../session/draft.ts";
import { nodeView } from "../session/placement/fleet.ts";
import { parentOf, type Scene } from "../session/scene.ts";
import type { OpenTurn } from "../session/state.ts";
import { countBusySessions } from "../store/census.ts";
import { readNodes } from "../store/nodes.ts";
import type { Store } from "../store/store.ts";
import { type Reach, reachChecker } from "./health.ts";

async function readCensus({ sql }: Store): Promise<Census> {
  const [nodes, sessions] = await Promise.all([readNodes(sql), countBusySessions(sql)]);
  return { nodes: nodes.map(nodeView), sessions };
}

/** Turns what this coordinator commits into logs, metrics and traces. Each commit is seen by one coordinator alone. */
export class Monitor {
  readonly telemetry: Telemetry | undefined;
  readonly reach: () => Promise<Reach>;
  readonly #log: Logger;
  /** A person at a terminal has no use for a line about each turn that went well. */
  readonly #routine = process.stderr.isTTY ? "debug" : "info";
  readonly #metrics?: ClusterMetrics;
  readonly #exporter?: TurnExporter;

  constructor(telemetry: Telemetry | undefined, store: Store, wire: Wire, log: Logger) {
    this.telemetry = telemetry;
    this.reach = reachChecker(store, wire);
    this.#log = log;
    this.#metrics =
      telemetry?.metrics && new ClusterMetrics(telemetry.metrics.meter, () => readCensus(store), this.reach);
    this.#exporter = telemetry?.traces && new TurnExporter(telemetry.traces, store.sql, log);
  }

  /** `link`, with its appends timed if metrics are on. */
  timing(link: LinkHandlers): LinkHandlers {
    const metrics = this.#metrics;
    if (!metrics) return link;
    const append: LinkHandlers["append"] = (...call) => {
      const startedMs = performance.now();
      return link.append(...call).finally(() => metrics.committed(performance.now() - startedMs));
    };
    return { ...link, append };
  }

  appended(chunks: readonly Chunk[]): void {
    if (!this.#metrics) return;
    for (const { records } of chunks) for (const record of records) this.#metrics.stored(record);
  }

  changed(scene: Scene): void {
    for (const draft of scene.drafts.values()) {
      if (draft.deleted) continue;
      this.appended(draft.chunks);
      if (draft.endedTurns) for (const turn of draft.endedTurns) this.#ended(draft, turn, scene);
      if (draft.assigned) this.#assigned(draft, scene);
    }
  }

  async stop(): Promise<void> {
    await this.telemetry?.stop(this.#exporter?.idle());
  }

  #assigned(draft: Draft, scene: Scene): void {
    const { id: sessionId, openTurn, waitingSinceMs, turn } = draft.session;
    const first = draft.assigned?.records[0];
    if (first?.type === "user_message") this.#metrics?.placed(Date.now() - waitingSinceMs);
    if (first?.type !== "node_changed" || first.reason !== "failover" || !openTurn) return;
    this.#metrics?.failedOver();
    const traceId = this.#traceId(draft, openTurn, scene);
    this.#log.warn({ sessionId, traceId, turn, from: first.from, node: first.node }, "A turn has failed over");
  }

  #ended(draft: Draft, ended: EndedTurn, scene: Scene): void {
    const { id: sessionId, parentId, settings } = draft.session;
    const { reason, turn, node, after, through } = ended;
    const durationMs = Math.round(scene.nowMs - ended.acceptedAtMs);
    const problem = draft.chunks
      .flatMap(({ records }) => records)
      .find((record) => record.type === "error" && record.turn === turn);
    const code = problem?.type === "error" ? problem.code : undefined;
    const fields = { sessionId, traceId: this.#traceId(draft, ended, scene), turn, node, reason, code, durationMs };
    this.#log[reason === "failed" ? "warn" : this.#routine](fields, "A turn has ended");
    this.#metrics?.turnEnded(reason, durationMs);
    // A subagent is traced with its parent.
    if (parentId !== null && after === 0) return;
    this.#exporter?.add({ ...ended, sessionId, model: settings.model || scene.fleet.model || "" }, after, through);
  }

  #traceId(draft: Draft, turn: OpenTurn, scene: Scene): string | undefined {
    if (!this.#exporter && !turn.traceparent) return undefined;
    const parent = turn.after === 0 ? parentOf(draft, scene) : undefined;
    const traced = parent ? (parent.endedTurns?.[0] ?? parent.session.openTurn) : turn;
    return traced && traceIdOf(traced);
  }
}
