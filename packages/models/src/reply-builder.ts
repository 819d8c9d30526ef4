import { GrowingText, limits, type ModelReply, type ModelRequest, noUsage, type ReplyCall } from "@baton/protocol";
import type { ModelFacts, Tokens } from "./facts/facts.ts";
import { isObject, parseJson } from "./json.ts";
import { encodeOpaque } from "./opaque.ts";
import type { Target } from "./target.ts";

export interface PartialCall {
  name: string;
  /** The arguments as streamed text. */
  json: string;
  /** The arguments, if they came whole. */
  value?: unknown;
  opaque?: unknown;
}

type Listener = Pick<ModelRequest, "onText" | "onThinking">;

/** Text that is passed on as it grows, but never half a character at a time. */
class StreamedText extends GrowingText {
  #held = "";
  readonly #emit: (text: string) => void;

  constructor(emit: (text: string) => void) {
    super();
    this.#emit = emit;
  }

  override add(part: string): void {
    if (typeof part !== "string") throw new TypeError("its text is no string");
    super.add(part);
    const pending = this.#held + part;
    const endsMidPair = (pending.charCodeAt(pending.length - 1) & 0xfc00) === 0xd800;
    this.#held = endsMidPair ? pending.slice(-1) : "";
    const whole = endsMidPair ? pending.slice(0, -1) : pending;
    if (whole) this.#emit(whole);
  }
}

/** A reply while it streams, the same for every wire format. */
export class ReplyBuilder {
  readonly calls: PartialCall[] = [];
  /** Empty until the provider has said that the reply is whole. */
  finishReason = "";
  cutOff = false;
  tokens?: Tokens;
  /** What the provider says that the reply cost. */
  billedUsd?: number;
  /** Characters of content so far. Pings and empty chunks add none, so they are no progress. */
  size = 0;
  readonly #text: StreamedText;
  readonly #thinking: StreamedText;

  constructor(listener: Listener) {
    this.#text = new StreamedText((text) => listener.onText(text));
    this.#thinking = new StreamedText((text) => listener.onThinking(text));
  }

  get text(): string {
    return this.#text.text;
  }

  addText(text: string): void {
    this.size += text.length;
    this.#text.add(text);
  }

  addThinking(text: string): void {
    this.size += text.length;
    this.#thinking.add(text);
  }

  addCall(call: PartialCall): void {
    this.size += call.name.length + 1;
    this.calls.push(call);
  }

  addArguments(call: PartialCall, json: string): void {
    this.size += json.length;
    call.json += json;
  }

  toReply(target: Target, opaque: string, facts: ModelFacts): ModelReply {
    const { text, cutOff } = this;
    const finishReason = String(this.finishReason);
    const calls = this.calls.map((call) => ({
      name: String(call.name),
      ...readInput(call, cutOff && call === this.calls.at(-1)),
      opaque: encodeOpaque(target, { data: call.opaque }),
    }));
    // A count that the log can't hold makes the cost unknown, and no more.
    const tokens = Object.values(this.tokens ?? {}).every(isCount) ? this.tokens : undefined;
    const billedUsd = Number(this.billedUsd) >= 0 ? Number(this.billedUsd) : undefined;
    const usage = { ...noUsage, ...tokens, costUsd: tokens && facts.costUsd(tokens, billedUsd) };
    return { text, thinking: this.#thinking.text, opaque, calls, finishReason, cutOff, usage };
  }
}

const isCount = (value: unknown): boolean => Number.isSafeInteger(value) && (value as number) >= 0;

function readInput({ json, value }: PartialCall, cutOff: boolean): Pick<ReplyCall, "input" | "problem"> {
  const refuse = (problem: string): Pick<ReplyCall, "input" | "problem"> => ({ input: {}, problem });
  // A call that takes no arguments may stream none, but so does one that was cut off before its first.
  const input = json.trim() ? parseJson(json) : (value ?? (cutOff ? undefined : {}));
  if (input === undefined) {
    return refuse(
      cutOff
        ? "The arguments were cut off by the output limit. Do the work in smaller calls."
        : "The arguments are not valid JSON.",
    );
  }
  if (!isObject(input)) return refuse("The arguments must be a JSON object.");
  const depth = limits.maxToolInputDepth;
  return isDeeperThan(input, depth)
    ? refuse(`The arguments are nested more than ${depth} levels deep.`)
    : { input, problem: "" };
}

function isDeeperThan(value: unknown, depth: number): boolean {
  if (typeof value !== "object" || value === null) return false;
  return depth === 0 || Object.values(value).some((child) => isDeeperThan(child, depth - 1));
}
