import { createHash } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import type { McpServer } from "@baton/config";
import { limits, messageOf, type ToolOutcome } from "@baton/protocol";
import type { CallToolResult, Tool as Listed } from "@modelcontextprotocol/sdk/types.js";
import { isViewableImage } from "../files/content.ts";
import type { ProcessHooks } from "../processes/process-tree.ts";
import { clip } from "../text.ts";
import type { Plan, Tool } from "../tool.ts";
import type { Connection } from "./connection.ts";

/** OpenAI's limit, which is the lower of the two providers'. */
const maxNameChars = 64;

/** A name that both providers take. One that had to change gets a hash, so that it stays distinct on every node. */
export function toolName(server: string, tool: string): string {
  const name = `mcp__${server}__${tool}`;
  const legal = name.replace(/[^\w-]/g, "_");
  if (legal === name && name.length <= maxNameChars && !server.includes("__")) return name;
  const suffix = `_${createHash("sha256").update(`${server}\0${tool}`).digest("hex").slice(0, 8)}`;
  return legal.slice(0, maxNameChars - suffix.length) + suffix;
}

/** A configured MCP server, shared by the node's sessions, and started again when it has gone. */
export class Server {
  /** The same array for as long as the server lists the same tools. */
  tools: readonly Tool[] = [];
  problem: string | undefined;
  readonly #name: string;
  readonly #config: McpServer;
  readonly #hooks: ProcessHooks;
  #listed: Listed[] = [];
  #connection: Connection | undefined;
  #attempt: Promise<void> | undefined;
  #retryAt = 0;
  #isClosed = false;

  constructor(name: string, config: McpServer, hooks: ProcessHooks) {
    this.#name = name;
    this.#config = config;
    this.#hooks = hooks;
  }

  /** Brings `tools` and `problem` up to date. Never rejects. */
  async refresh(): Promise<void> {
    const isCurrent = this.#connection?.isClosed === false && !this.#connection.isStale;
    if (!isCurrent && performance.now() >= this.#retryAt) {
      this.#attempt ??= this.#connect().finally(() => {
        this.#attempt = undefined;
      });
    }
    await this.#attempt;
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    await this.#connection?.close();
  }

  async #connect(): Promise<void> {
    try {
      const { Connection } = await import("./connection.ts");
      if (this.#isClosed) throw new Error("the node is shutting down");
      if (!this.#connection || this.#connection.isClosed) this.#connection = new Connection(this.#config, this.#hooks);
      this.#adopt(await this.#connection.listTools());
      this.problem = undefined;
    } catch (error) {
      this.#adopt([]);
      this.#retryAt = performance.now() + limits.mcpRetryMs;
      const reason = clip(messageOf(error), limits.mcpDescriptionBytes);
      this.problem = `The MCP server "${this.#name}" is unavailable (${reason}). Check mcp_servers in the node's config.yaml.`;
    }
  }

  #adopt(listed: Listed[]): void {
    if (isDeepStrictEqual(listed, this.#listed)) return;
    this.#listed = listed;
    // Tasks are an optional part of MCP, and a tool that demands them fails every plain call.
    this.tools = listed
      .filter(({ execution }) => execution?.taskSupport !== "required")
      .map((tool) => this.#wrap(tool));
  }

  #wrap({ name, description = "", inputSchema }: Listed): Tool {
    // Both providers refuse these at the top of a schema, and with it the whole request. The server checks its input.
    const { $schema, anyOf, oneOf, allOf, not, ...schema } = inputSchema;
    return {
      spec: {
        name: toolName(this.#name, name),
        description: clip(description, limits.mcpDescriptionBytes),
        parameters: { ...schema, properties: schema.properties ?? {} },
      },
      plan: (input): Plan => ({
        need: { kind: "external" },
        // A server's own hint that a tool only reads is no guarantee.
        hasSideEffects: true,
        summary: `Call ${name} on ${this.#name} with ${JSON.stringify(input)}`,
        run: (): Promise<ToolOutcome> => this.#call(name, input),
      }),
    };
  }

  async #call(name: string, input: Record<string, unknown>): Promise<ToolOutcome> {
    await this.refresh();
    if (this.problem || !this.#connection) throw new Error(this.problem);
    try {
      return outcomeOf(await this.#connection.call(name, input), name);
    } catch (error) {
      throw new Error(
        `The call to the MCP server "${this.#name}" failed, but may have had effects: ${messageOf(error)}`,
      );
    }
  }
}

function outcomeOf({ content, structuredContent, isError }: CallToolResult, name: string): ToolOutcome {
  const images: NonNullable<ToolOutcome["images"]> = [];
  const texts = content.map((block) => {
    if (block.type === "text") return block.text;
    if (block.type === "resource_link") return `[${block.name}: ${block.uri}]`;
    if (block.type === "resource") {
      return "text" in block.resource ? block.resource.text : `[${block.resource.uri} is binary, and is not shown.]`;
    }
    const bytes = Buffer.from(block.data, "base64");
    const fits = bytes.length <= limits.maxMediaBytes && images.length < limits.maxAttachments;
    if (!isViewableImage(block.mimeType) || !fits) return `[${block.mimeType} content is not shown.]`;
    images.push({ name, mediaType: block.mimeType, bytes });
    return "[image]";
  });
  const text = texts.join("\n") || (structuredContent ? JSON.stringify(structuredContent) : "[No output.]");
  return { status: isError ? "error" : "success", output: clip(text), ...(images.length > 0 && { images }) };
}
