import { builtinAgentName, type Event, limits, version } from "@baton/protocol";
import {
  ROOT_CONTEXT,
  type Span,
  type SpanContext,
  SpanKind,
  SpanStatusCode,
  type Tracer,
  trace,
} from "@opentelemetry/api";
import { getNumberFromEnv, millisToHrTime } from "@opentelemetry/core";
import { OTLPTraceExporter as JsonExporter } from "@opentelemetry/exporter-trace-otlp-http";
import { OTLPTraceExporter as ProtobufExporter } from "@opentelemetry/exporter-trace-otlp-proto";
import { BasicTracerProvider, BatchSpanProcessor, RandomIdGenerator } from "@opentelemetry/sdk-trace-base";
import { LRUCache } from "lru-cache";
import * as genai from "../genai.ts";
import type { Service } from "../service.ts";
import type { Encoding } from "../settings.ts";
import { parseTraceparent, traceIdOf } from "../traceparent.ts";
import { spansOf, type TracedTurn, type TurnSource, type TurnSpan } from "../turn-spans.ts";
import { resourceOf } from "./common.ts";

const kinds = { client: SpanKind.CLIENT, consumer: SpanKind.CONSUMER };
const below = (parent?: SpanContext): typeof ROOT_CONTEXT =>
  parent ? trace.setSpanContext(ROOT_CONTEXT, parent) : ROOT_CONTEXT;

/** Makes spans, and sends them in batches. */
export class Traces {
  readonly #processor: BatchSpanProcessor;
  readonly #capturesContent: boolean;
  readonly #randomIds = new RandomIdGenerator();
  readonly #own: Tracer;
  /** By node. A tracer is bound to one resource. */
  readonly #ofNodes = new LRUCache<string, Tracer>({
    max: 1000,
    memoMethod: (instance): Tracer => this.#tracerOf({ role: "executor", instance }),
  });
  /** For the next span that has no parent. */
  #traceId = "";

  constructor(service: Service, encoding: Encoding, capturesContent: boolean) {
    // A whole turn's spans come at once, so the SDK's own queue would be too short. A crash loses what is queued.
    this.#processor = new BatchSpanProcessor(encoding === "http/json" ? new JsonExporter() : new ProtobufExporter(), {
      maxQueueSize: getNumberFromEnv("OTEL_BSP_MAX_QUEUE_SIZE") ?? limits.maxQueuedSpans,
      scheduledDelayMillis: getNumberFromEnv("OTEL_BSP_SCHEDULE_DELAY") ?? 1000,
    });
    this.#capturesContent = capturesContent;
    this.#own = this.#tracerOf(service);
  }

  /** A client's span. Its `traceparent` goes in the header of each call. */
  startCommand(name: string, parent: string | undefined): { traceparent: string; end(exitCode: number): void } {
    this.#traceId = this.#randomIds.generateTraceId();
    const span = this.#own.startSpan(name, { kind: SpanKind.CLIENT }, below(parseTraceparent(parent)));
    const { traceId, spanId, traceFlags } = span.spanContext();
    return {
      traceparent: `00-${traceId}-${spanId}-0${traceFlags}`,
      end(exitCode): void {
        span.setAttribute("process.exit.code", exitCode);
        if (exitCode !== 0)
          span.setAttribute(genai.errorType, String(exitCode)).setStatus({ code: SpanStatusCode.ERROR });
        span.end();
      },
    };
  }

  /** Sends a turn and its subagents, parents first. Reads nothing if the sampler leaves the turn out. */
  async exportTurn(turn: TracedTurn, source: TurnSource): Promise<void> {
    this.#traceId = traceIdOf(turn);
    const named = { ...genai.invokeAgent(turn.agent ?? builtinAgentName), startMs: turn.acceptedAtMs };
    const root = this.#start(named, turn.sessionId, parseTraceparent(turn.traceparent));
    if (root.isRecording()) await this.#fill(root, await source.records(), turn.model, source);
  }

  stop(): Promise<void> {
    return this.#processor.shutdown();
  }

  async #fill(root: Span, records: Event[], model: string, source: TurnSource): Promise<void> {
    const [first] = records;
    if (!first) return;
    const [whole, parts] = spansOf(records, model);
    this.#end(root.setAttributes(whole.attributes), whole);
    for (const part of parts) {
      const span = this.#start(part, first.sessionId, root.spanContext());
      this.#end(span, part);
      if (!part.childId) continue;
      const ofChild = await source.subagentRecords(part.childId);
      const [prompt] = ofChild;
      if (prompt?.type !== "user_message") continue;
      const named = { ...genai.invokeAgent("subagent"), startMs: prompt.acceptedAtMs };
      await this.#fill(this.#start(named, part.childId, span.spanContext()), ofChild, model, source);
    }
  }

  #start(
    { name, attributes, kind, node, startMs }: Omit<TurnSpan, "endMs">,
    sessionId: string,
    parent?: SpanContext,
  ): Span {
    const tracer = node ? this.#ofNodes.memo(node) : this.#own;
    const options = { attributes, kind: kind && kinds[kind], startTime: millisToHrTime(startMs) };
    return tracer.startSpan(name, options, below(parent)).setAttributes(genai.conversation(sessionId));
  }

  #end(span: Span, { error, detail, content, endMs }: Omit<TurnSpan, "name">): void {
    if (this.#capturesContent && content) span.setAttributes(content());
    if (error) {
      span.setAttribute(genai.errorType, error);
      span.setStatus({ code: SpanStatusCode.ERROR, message: this.#capturesContent ? detail : undefined });
    }
    span.end(millisToHrTime(endMs));
  }

  #tracerOf(service: Service): Tracer {
    const idGenerator = {
      generateTraceId: (): string => this.#traceId,
      generateSpanId: this.#randomIds.generateSpanId,
    };
    const provider = new BasicTracerProvider({
      resource: resourceOf(service),
      spanProcessors: [this.#processor],
      idGenerator,
    });
    return provider.getTracer("baton", version);
  }
}
