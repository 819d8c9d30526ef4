import { createHash } from "node:crypto";
import type { Message, ToolSpec } from "@baton/protocol";
import { decodeOpaque } from "./opaque.ts";
import type { Target } from "./target.ts";

/**
 * A provider that refuses one tool's schema refuses the whole request. An MCP server's tool is then left out. Each
 * reply records which are, so that a session is told once, whatever node it is on.
 */

const hashes = new WeakMap<ToolSpec, string>();

/** Covers the schema, so that a tool comes back once its server has changed it. */
export function toolHash(tool: ToolSpec): string {
  const hash = hashes.get(tool) ?? createHash("sha256").update(JSON.stringify(tool)).digest("base64url").slice(0, 12);
  hashes.set(tool, hash);
  return hash;
}

export function refusedSoFar(messages: readonly Message[], target: Target): string[] {
  const last = messages.findLast((message) => message.role === "assistant" && message.opaque);
  if (last?.role !== "assistant" || !last.opaque.includes('"refusedTools"')) return [];
  return decodeOpaque(target, last.opaque).refusedTools ?? [];
}

export function without(tools: readonly ToolSpec[], refused: readonly string[]): readonly ToolSpec[] {
  return refused.length === 0 ? tools : tools.filter((tool) => !refused.includes(toolHash(tool)));
}

/** OpenAI names the tool. Anthropic and Google give its position. */
export function blamedTool(refusal: string, tools: readonly ToolSpec[]): ToolSpec | undefined {
  const [, position] = /function_declarations\[(\d+)/.exec(refusal) ?? /\btools(?:\.|\[)(\d+)/.exec(refusal) ?? [];
  const words = new Set(/schema|parameters/i.test(refusal) ? refusal.split(/[^\w-]+/) : []);
  const tool = tools.find(({ name }) => name.startsWith("mcp__") && words.has(name)) ?? tools[Number(position)];
  return tool?.name.startsWith("mcp__") ? tool : undefined;
}
