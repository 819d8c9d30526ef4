import { StringDecoder } from "node:string_decoder";
import { limits, noUsage, type Provider, providerPaths } from "@baton/protocol";
import { createParser } from "eventsource-parser";
import { anthropic } from "./anthropic/index.ts";
import type { Server } from "./facts/ask-server.ts";
import { asUncached, type ModelFacts, modelFacts } from "./facts/facts.ts";
import { isObject, parseJson } from "./json.ts";
import { openai } from "./openai/index.ts";
import { ReplyBuilder } from "./reply-builder.ts";
import { responses } from "./responses/index.ts";
import type { StreamReader } from "./wire.ts";

const charsPerToken = 4;

function modelIn(request: Buffer): string | undefined {
  const asked = parseJson(request.toString());
  return isObject(asked) && typeof asked.model === "string" ? asked.model : undefined;
}

function factsOf(id: string, provider: Provider, server: Server): Promise<ModelFacts> {
  return modelFacts({ id, traits: provider, key: `${provider.fingerprint}/${id}` }, server, false);
}

/** The model that a request asks for, if its reply could not be priced. */
export async function unpricedModelIn(
  request: Buffer,
  provider: Provider,
  server: Server,
): Promise<string | undefined> {
  const id = modelIn(request);
  return id && (await factsOf(id, provider, server)).isUnpriced ? id : undefined;
}

/** Reads a reply that is being relayed, to learn what it cost. */
export class Meter {
  readonly #builder = new ReplyBuilder({ onText(): void {}, onThinking(): void {} });
  readonly #decoder = new StringDecoder();
  readonly #parser = createParser({ onEvent: ({ data }) => this.#read(data) });
  readonly #reader: StreamReader;
  /** Puts a reply that was not streamed into the event that would have carried its usage. */
  readonly #asEvent: (body: string) => string;
  /** The body, until an event shows it to be a stream. */
  #plainBody: string | undefined = "";
  #model?: string;

  /** `path` tells the API, since an outside agent chooses its own. */
  constructor(path: string) {
    const [wire, asEvent] = path.startsWith(providerPaths.anthropic)
      ? [anthropic, (body: string): string => `{"type":"message_start","message":${body}}`]
      : path === providerPaths.openai
        ? [openai, String]
        : [responses, (body: string): string => `{"type":"response.completed","response":${body}}`];
    this.#reader = wire.reader(this.#builder);
    this.#asEvent = asEvent;
  }

  add(chunk: Buffer): void {
    const text = this.#decoder.write(chunk);
    if (this.#plainBody !== undefined && this.#plainBody.length < limits.maxMessageBytes) this.#plainBody += text;
    if (this.#builder.size < limits.maxReplyChars) this.#parser.feed(text);
  }

  /** Call it at the reply's end. Undefined if the model has no known price. */
  async costUsd(request: Buffer, provider: Provider, server: Server): Promise<number | undefined> {
    this.#parser.feed("\n\n");
    if (this.#plainBody) this.#read(this.#asEvent(this.#plainBody));
    const { tokens, size, billedUsd } = this.#builder;
    if (!tokens && size === 0) return undefined;
    // A compressed request can't be read, and the reply names the model too.
    const facts = await factsOf(modelIn(request) ?? this.#model ?? "", provider, server);
    // A client that hangs up early, or asks for no usage, is billed all the same.
    const outputTokens = tokens && this.#builder.finishReason ? 0 : size / charsPerToken;
    const counted = tokens ?? {
      ...noUsage,
      inputTokens: Math.min(request.length / charsPerToken, facts.contextWindow),
    };
    const billed = { ...counted, outputTokens: Math.max(counted.outputTokens, outputTokens) };
    return facts.costUsd(billed, billedUsd) ?? facts.costUsd(asUncached(billed));
  }

  #read(data: string): void {
    this.#plainBody = undefined;
    this.#model ??= /"model"\s*:\s*"([^"]+)"/.exec(data)?.[1];
    try {
      this.#reader.read(data);
    } catch {
      // What is wrong with a reply is for its client to report.
    }
  }
}
