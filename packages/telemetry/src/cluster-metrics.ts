import { DoneReason_Value, type Event, type EventOf, type Node, ToolResult_Status } from "@baton/protocol";
import type { Attributes, Counter, Histogram, Meter } from "@opentelemetry/api";
import * as genai from "./genai.ts";

/** The whole cluster at one moment, as any coordinator reads it. */
export interface ClusterStats {
  nodes: Pick<Node, "state" | "kind" | "slots" | "running">[];
  sessions: { state: string; count: number; longestMs: number }[];
  /** What an autoscaler needs: sessions on shared servers, and those that wait for any node. */
  serverSlotsWanted: number;
  /** How long the oldest running call of each kind has lasted. */
  oldestCallMs: Record<"tool" | "model", number>;
}

const quickSeconds = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300];
const turnSeconds = [0.25, 1, 2.5, 5, 10, 20, 40, 60, 120, 300, 600, 1800, 3600, 14_400];

function histogram(
  meter: Meter,
  description: string,
  { name, unit, buckets }: typeof genai.histograms.tokens,
): Histogram {
  return meter.createHistogram(name, { description, unit, advice: { explicitBucketBoundaries: buckets } });
}

/** Starts at 0 for each of `series`: a rate would miss the first event of a series that began at 1. */
function counter(meter: Meter, name: string, description: string, series: Attributes[] = [{}]): Counter {
  const made = meter.createCounter(name, { description });
  for (const attributes of series) made.add(0, attributes);
  return made;
}

const sum = (values: number[]): number => values.reduce((total, value) => total + value, 0);

function observeCensus(meter: Meter, read: () => Promise<ClusterStats>): void {
  const gauge = (name: string, description: string, unit = ""): ReturnType<Meter["createObservableGauge"]> =>
    meter.createObservableGauge(name, { description, unit });
  const gauges = {
    sessions: gauge("baton.sessions", "Sessions that are not idle"),
    wait: gauge("baton.longest_wait", "How long the first session in line has waited for a node", "s"),
    call: gauge("baton.oldest_call", "How long the oldest running tool call or model request has lasted", "s"),
    nodes: gauge("baton.nodes", "Nodes of the cluster"),
    slots: gauge("baton.slots", "Slots of the nodes that take work"),
    wanted: gauge("baton.server_slots_wanted", "Sessions on shared servers, and those that wait for any node"),
  };
  meter.addBatchObservableCallback(async (result) => {
    const { nodes, sessions, serverSlotsWanted, oldestCallMs } = await read();
    result.observe(gauges.wanted, serverSlotsWanted);
    for (const [kind, ms] of Object.entries(oldestCallMs)) result.observe(gauges.call, ms / 1000, { kind });
    for (const state of ["waiting", "running", "needs_input"]) {
      const row = sessions.find((row) => row.state === state);
      result.observe(gauges.sessions, row?.count ?? 0, { state });
      if (state === "waiting") result.observe(gauges.wait, (row?.longestMs ?? 0) / 1000);
    }
    for (const state of ["online", "draining", "offline"]) {
      for (const kind of ["local", "server"]) {
        const count = nodes.filter((node) => node.state === state && node.kind === kind).length;
        result.observe(gauges.nodes, count, { state, kind });
      }
    }
    const online = nodes.filter(({ state }) => state === "online");
    result.observe(gauges.slots, sum(online.map(({ running }) => running)), { state: "used" });
    result.observe(gauges.slots, sum(online.map(({ slots, running }) => Math.max(slots - running, 0))), {
      state: "free",
    });
  }, Object.values(gauges));
}

/**
 * Counters and histograms hold what this coordinator stored, and so add up over coordinators. Gauges describe the whole
 * cluster, and every coordinator reports the same.
 */
export class ClusterMetrics {
  readonly #histograms;
  readonly #counters;

  constructor(
    meter: Meter,
    readCensus: () => Promise<ClusterStats>,
    readHealth: () => Promise<Record<string, boolean>>,
  ) {
    const seconds = (name: string, description: string, buckets = quickSeconds): Histogram =>
      histogram(meter, description, { name, unit: "s", buckets });
    this.#histograms = {
      turn: seconds("baton.turn.duration", "From accepting a prompt to the end of its turn", turnSeconds),
      commit: seconds("baton.commit.duration", "From receiving a batch of appends to having stored it"),
      placement: seconds("baton.placement.duration", "From a turn's being next in its session to its getting a node"),
      model: histogram(meter, "Of a model's reply, with its retries", genai.histograms.duration),
      firstChunk: histogram(meter, "Until a reply's first text", genai.histograms.firstChunk),
      tokens: histogram(meter, "Tokens of a model request", genai.histograms.tokens),
    };
    const reasons = Object.values(DoneReason_Value).map((reason) => ({ reason }));
    const statuses = Object.values(ToolResult_Status).map((status) => ({ status }));
    this.#counters = {
      turns: counter(meter, "baton.turns", "Turns that ended", reasons),
      calls: counter(meter, "baton.tool.calls", "Calls that got their result", statuses),
      failovers: counter(meter, "baton.failovers", "Open turns that went on after losing their node"),
      retries: counter(meter, "baton.model.retries", "Model requests that failed and were made again"),
      failedCheckpoints: counter(meter, "baton.checkpoint.failures", "Checkpoints that could not be taken"),
      cost: counter(meter, "baton.cost.usd", "What the model requests with a known price have cost"),
    };
    observeCensus(meter, readCensus);
    meter
      .createObservableGauge("baton.dependency.up", { description: "1 if this coordinator reaches it" })
      .addCallback(async (result) => {
        for (const [dependency, up] of Object.entries(await readHealth())) result.observe(Number(up), { dependency });
      });
  }

  stored(record: Event): void {
    const counters = this.#counters;
    if (record.type === "assistant_message" || record.type === "compacted") this.#replied(record);
    else if (record.type === "tool_result") counters.calls.add(1, { status: record.status });
    else if (record.type === "retry") counters.retries.add(1);
    else if (record.type === "checkpoint" && record.problem) counters.failedCheckpoints.add(1);
  }

  committed(tookMs: number): void {
    this.#histograms.commit.record(tookMs / 1000);
  }

  placed(waitedMs: number): void {
    this.#histograms.placement.record(Math.max(waitedMs, 0) / 1000);
  }

  failedOver(): void {
    this.#counters.failovers.add(1);
  }

  turnEnded(reason: DoneReason_Value, tookMs: number): void {
    this.#counters.turns.add(1, { reason });
    this.#histograms.turn.record(Math.max(tookMs, 0) / 1000);
  }

  #replied(record: EventOf<"assistant_message" | "compacted">): void {
    const { model, firstChunk, tokens } = this.#histograms;
    const { attributes } = genai.chat(record.model);
    model.record(record.durationMs / 1000, attributes);
    if (record.type === "assistant_message" && record.firstTokenMs > 0) {
      firstChunk.record(record.firstTokenMs / 1000, attributes);
    }
    if (!record.usage) return;
    tokens.record(record.usage.inputTokens, { ...attributes, ...genai.tokenType("input") });
    tokens.record(record.usage.outputTokens, { ...attributes, ...genai.tokenType("output") });
    if (record.usage.costUsd) this.#counters.cost.add(record.usage.costUsd);
  }
}
