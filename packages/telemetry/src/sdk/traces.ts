import { limits, type UserMessage, version } from "@baton/protocol";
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
import {
  BasicTracerProvider,
  RandomIdGenerator,
  type ReadableSpan,
  type SpanExporter,
} from "@opentelemetry/sdk-trace-base";
import { LRUCache } from "lru-cache";
import * as genai from "../genai.ts";
import type { Service } from "../service.ts";
import type { Protocol } from "../settings.ts";
import { deriveId, formatTraceparent, parseTraceparent } from "../traceparent.ts";
import type { TurnSpan } from "../turn-spans.ts";
import { resourceOf } from "./common.ts";
import { spanExporters } from "./exporters.ts";

const kinds = { client: SpanKind.CLIENT, consumer: SpanKind.CONSUMER };
/** HTTP's 400 and 413, and gRPC's INVALID_ARGUMENT: the collector would refuse the same spans again. */
const refusals: unknown[] = [400, 413, 3];

type Ids = Pick<SpanContext, "traceId" | "spanId">;
type Start = Pick<TurnSpan, "name" | "parent"> & Partial<TurnSpan>;

export interface CommandSpan {
  /** Goes in the header of each call. */
  traceparent: string;
  /** Sends the span. */
  end(exitCode: number): Promise<unknown>;
}

/** Makes spans and sends them. It queues none: the log is the queue. */
export class Traces {
  /** How long ended spans wait to be sent together. */
  readonly delayMs = Math.max(getNumberFromEnv("OTEL_BSP_SCHEDULE_DELAY") ?? 0, 0) || 1000;
  readonly #exporter: SpanExporter;
  readonly #capturesContent: boolean;
  readonly #onError: (error: unknown) => void;
  readonly #own: Tracer;
  /** By node. A tracer is bound to one resource. */
  readonly #ofNodes = new LRUCache<string, Tracer>({
    max: 1000,
    memoMethod: (instance): Tracer => this.#tracerOf({ role: "executor", instance }),
  });
  /** The SDK takes a span's ids only from its generator, which reads them here. */
  #nextIds: Ids = { traceId: "", spanId: "" };
  #lastEnded: ReadableSpan[] = [];

  constructor(service: Service, protocol: Protocol, capturesContent: boolean, onError: (error: unknown) => void) {
    this.#exporter = new spanExporters[protocol]();
    this.#capturesContent = capturesContent;
    this.#onError = onError;
    this.#own = this.#tracerOf(service);
  }

  /** A client's span. */
  startCommand(name: string, parent: string | undefined): CommandSpan {
    const random = new RandomIdGenerator();
    const ids = { traceId: random.generateTraceId(), spanId: random.generateSpanId() };
    const span = this.#start({ name, kind: "client", parent: parseTraceparent(parent) }, ids);
    return {
      traceparent: formatTraceparent(span.spanContext()),
      end: (exitCode): Promise<unknown> => {
        span.setAttribute("process.exit.code", exitCode);
        return this.#export(this.#end(span, { error: exitCode === 0 ? undefined : String(exitCode) }));
      },
    };
  }

  /** The `traceparent` of the span of the turn that this prompt opens. Its flags hold the sampler's decision. */
  spanOfTurn(sessionId: string, { itemId, traceparent }: UserMessage): string {
    const ids = { traceId: deriveId(itemId, 32), spanId: deriveId(`${sessionId} ${itemId}`, 16) };
    return formatTraceparent(
      this.#start({ name: "invoke_agent", parent: parseTraceparent(traceparent) }, ids).spanContext(),
    );
  }

  /** False if the collector may take the spans later, so that they should be sent again. */
  async send(spans: readonly TurnSpan[]): Promise<boolean> {
    const size = this.#capturesContent ? limits.traces.batchWithContent : limits.traces.batch;
    for (let start = 0; start < spans.length; start += size) {
      const batch = spans.slice(start, start + size).flatMap((span) => this.#end(this.#start(span, span), span));
      if (!(await this.#export(batch))) return false;
    }
    return true;
  }

  stop(): Promise<void> {
    return this.#exporter.shutdown();
  }

  async #export(spans: ReadableSpan[]): Promise<boolean> {
    if (spans.length === 0) return true;
    const { error } = await new Promise<{ error?: Error }>((resolve) => this.#exporter.export(spans, resolve));
    if (error) this.#onError(error);
    return !error || refusals.includes((error as { code?: unknown }).code);
  }

  #start({ name, attributes, kind, node, startMs, parent }: Start, ids: Ids): Span {
    this.#nextIds = ids;
    const tracer = node ? this.#ofNodes.memo(node) : this.#own;
    const options = { attributes, kind: kind && kinds[kind], startTime: startMs && millisToHrTime(startMs) };
    return tracer.startSpan(name, options, parent ? trace.setSpanContext(ROOT_CONTEXT, parent) : ROOT_CONTEXT);
  }

  /** Returns the span as the exporter takes it, or nothing if the sampler left it out. */
  #end(span: Span, { error, detail, content, endMs }: Partial<TurnSpan>): ReadableSpan[] {
    if (this.#capturesContent && content) span.setAttributes(content());
    if (error) {
      span.setAttribute(genai.errorType, error);
      span.setStatus({ code: SpanStatusCode.ERROR, message: this.#capturesContent ? detail : undefined });
    }
    span.end(endMs && millisToHrTime(endMs));
    return this.#lastEnded.splice(0);
  }

  #tracerOf(service: Service): Tracer {
    const nothing = async (): Promise<void> => {};
    const onEnd = (span: ReadableSpan): void => void this.#lastEnded.push(span);
    const provider = new BasicTracerProvider({
      resource: resourceOf(service),
      spanProcessors: [{ onEnd, onStart: nothing, forceFlush: nothing, shutdown: nothing }],
      idGenerator: {
        generateTraceId: (): string => this.#nextIds.traceId,
        generateSpanId: (): string => this.#nextIds.spanId,
      },
    });
    return provider.getTracer("baton", version);
  }
}
