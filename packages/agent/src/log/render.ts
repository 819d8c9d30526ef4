import type { Message } from "@baton/protocol";
import { estimateTokens, type Unit } from "./history.ts";

function clip(text: string, maxTokens: number): string {
  const tokens = estimateTokens(text);
  if (tokens <= maxTokens) return text;
  const half = Math.floor((text.length * maxTokens) / tokens / 2);
  return `${text.slice(0, half)}\n[…]\n${text.slice(text.length - half)}`;
}

function render(message: Message, maxToolTokens: number): string {
  if (message.role === "user") return `USER: ${message.text}`;
  if (message.role === "tool")
    return `RESULT${message.isError ? " (failed)" : ""}: ${clip(message.output, maxToolTokens)}`;
  const calls = message.calls.map(({ name, input }) => `\nCALL ${name} ${clip(JSON.stringify(input), maxToolTokens)}`);
  return `AGENT: ${message.text}${calls.join("")}`;
}

/** A conversation as plain text, which any model or agent accepts. Tools' input and output are shortened first. */
export function renderUnits(units: readonly Unit[], maxTokens: number): string {
  const messages = units.flatMap((unit) => unit.messages);
  const maxToolTokens = Math.max(maxTokens / messages.length, 100);
  return clip(messages.map((message) => render(message, maxToolTokens)).join("\n\n"), maxTokens);
}
