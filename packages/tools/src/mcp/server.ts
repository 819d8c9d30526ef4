import { createHash } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import type { McpServer } from "@baton/config";
import { limits, messageOf, type RunOptions, type ToolOutcome } from "@baton/protocol";
import type { ProcessHooks } from "../processes/process-tree.ts";
import { clip } from "../text.ts";
import type { Plan, Tool } from "../tool.ts";
import type { Connection } from "./connection.ts";
import { type ListedTool, LoginNeeded, SessionExpired } from "./listed.ts";
import { outcomeOf } from "./outcome.ts";
import { fitSchema } from "./schema.ts";

export interface ServerHost extends ProcessHooks {
  batonHome: string;
}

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
  readonly name: string;
  /** The same array for as long as the server lists the same tools. */
  tools: readonly Tool[] = [];
  instructions = "";
  readonly #config: McpServer;
  readonly #host: ServerHost;
  #listed: ListedTool[] = [];
  /** Why the server can't be used. */
  #fault: string | undefined;
  /** Each tool that is left out, with the reason. */
  #leftOut: string[] = [];
  #connection: Connection | undefined;
  #attempt: Promise<void> | undefined;
  #retryAt = 0;
  #isClosed = false;

  constructor(name: string, config: McpServer, host: ServerHost) {
    this.name = name;
    this.#config = config;
    this.#host = host;
  }

  get problems(): string[] {
    if (this.#fault) return [this.#fault];
    if (this.#leftOut.length === 0) return [];
    const list = clip(this.#leftOut.join("; "), limits.mcpDescriptionBytes);
    return [`Of the tools of the MCP server "${this.name}", these are left out: ${list}.`];
  }

  /** Brings the tools, instructions and problems up to date. Never rejects. */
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
      const { unsetEnv } = this.#config;
      if (unsetEnv) throw new Error(`the environment variable ${unsetEnv} is not set on this node`);
      this.#adopt(
        await this.#list().catch((error) => (error instanceof SessionExpired ? this.#list() : Promise.reject(error))),
      );
      this.instructions = clip(this.#connection?.instructions ?? "", limits.mcpInstructionsBytes);
      this.#fault = undefined;
    } catch (error) {
      this.#adopt([]);
      this.instructions = "";
      // A refusal is quick, and the first turn after a login should have the tools.
      if (!(error instanceof LoginNeeded)) this.#retryAt = performance.now() + limits.mcpRetryMs;
      const reason = clip(messageOf(error), limits.mcpDescriptionBytes);
      this.#fault =
        error instanceof LoginNeeded
          ? this.#loginAdvice()
          : `The MCP server "${this.name}" is unavailable (${reason}). Check mcp_servers in the node's config.yaml.`;
    }
  }

  async #list(): Promise<ListedTool[]> {
    const { Connection } = await import("./connection.ts");
    if (this.#isClosed) throw new Error("the node is shutting down");
    if (!this.#connection || this.#connection.isClosed)
      this.#connection = new Connection(this.name, this.#config, this.#host);
    return this.#connection.listTools();
  }

  #loginAdvice(): string {
    return `The MCP server "${this.name}" needs a login. Run \`baton mcp login ${this.name}\` on this node.`;
  }

  #adopt(listed: ListedTool[]): void {
    if (isDeepStrictEqual(listed, this.#listed)) return;
    this.#listed = listed;
    this.#leftOut = [];
    // Tasks are an optional part of MCP, and a tool that demands them fails every plain call.
    const callable = listed.filter(({ execution }) => Object(execution).taskSupport !== "required");
    this.tools = callable.flatMap((tool) => {
      try {
        return this.#wrap(tool);
      } catch (error) {
        this.#leftOut.push(`${tool.name}, since ${messageOf(error)}`);
        return [];
      }
    });
  }

  #wrap(tool: ListedTool): Tool {
    const { parameters, restore } = fitSchema(tool.inputSchema);
    const description = typeof tool.description === "string" ? tool.description : "";
    return {
      spec: {
        name: toolName(this.name, tool.name),
        description: clip(description, limits.mcpDescriptionBytes),
        parameters,
      },
      plan: (given): Plan => {
        const input = restore(given);
        return {
          need: { kind: "external" },
          // A server's own hint that a tool only reads is no guarantee.
          hasSideEffects: true,
          summary: `Call ${tool.name} on ${this.name} with ${JSON.stringify(input)}`,
          run: (options): Promise<ToolOutcome> => this.#call(tool, input, options),
        };
      },
    };
  }

  async #call(
    tool: ListedTool,
    input: Record<string, unknown>,
    options: RunOptions,
    isRepeat = false,
  ): Promise<ToolOutcome> {
    await this.refresh();
    if (this.#fault || !this.#connection) throw new Error(this.#fault);
    try {
      return outcomeOf(await this.#connection.call(tool, input, options), tool.name);
    } catch (error) {
      if (options.stop.aborted)
        return { status: "cancelled", output: "The server was told to cancel the call. It may have had effects." };
      // The server did nothing with the first, so the call still runs at most once.
      if (error instanceof SessionExpired && !isRepeat) return this.#call(tool, input, options, true);
      if (error instanceof LoginNeeded) throw new Error(this.#loginAdvice());
      throw new Error(
        `The call to the MCP server "${this.name}" failed, but may have had effects: ${messageOf(error)}`,
      );
    }
  }
}
