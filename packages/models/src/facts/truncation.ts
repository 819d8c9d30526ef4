import type { Message, ModelRequest } from "@baton/protocol";
import { Failure } from "../failure.ts";

/**
 * Ollama can't be told to refuse a request that is too long, nor be asked to count one. So a request is measured in
 * bytes before it is sent, and again against the count that comes back.
 */
const bytesPerToken = { cautious: 3, impossible: 8 };

function textOf(message: Message): string {
  if (message.role === "tool") return message.output;
  return message.role === "user" ? message.text : message.text + JSON.stringify(message.calls.map((it) => it.input));
}

function bytesOf({ system, tools, messages }: ModelRequest): number {
  const texts = [system, JSON.stringify(tools), ...messages.map(textOf)];
  return texts.reduce((sum, text) => sum + Buffer.byteLength(text), 0);
}

function overflow(window: number, what: string): Failure {
  const wanted = Math.max(32_768, window * 2);
  return new Failure(
    "context_overflow",
    `runs with a window of ${window.toLocaleString("en")} tokens, and Ollama ${what}. ` +
      `Start Ollama with OLLAMA_CONTEXT_LENGTH=${wanted}, or raise the context length in its app`,
  );
}

export function checkFits(request: ModelRequest, window: number): void {
  if (bytesOf(request) / bytesPerToken.cautious > window) throw overflow(window, "would drop part of this request");
}

export function checkWasWhole(request: ModelRequest, window: number, countedTokens: number): void {
  const bytes = bytesOf(request);
  const lostMessages = bytes > window && countedTokens > 0 && countedTokens < bytes / bytesPerToken.impossible;
  if (countedTokens >= window - 1 || lostMessages) throw overflow(window, "dropped part of this request");
}
