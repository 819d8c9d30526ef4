import type { McpServer } from "@baton/config";
import { limits, messageOf, version } from "@baton/protocol";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import type { Transport } from "@modelcontextprotocol/sdk/shared/transport.js";
import {
  type CallToolResult,
  McpError,
  type Tool,
  ToolListChangedNotificationSchema,
} from "@modelcontextprotocol/sdk/types.js";
import type { ProcessHooks } from "../processes/process-tree.ts";
import { firstOf } from "../processes/wait.ts";
import { StdioTransport } from "./stdio.ts";

/** One life of a link to an MCP server. */
export class Connection {
  isClosed = false;
  /** The server has announced other tools since they were listed. */
  isStale = true;
  readonly #client = new Client({ name: "baton", version });
  readonly #transport: Transport;
  #hasStarted = false;

  constructor(server: McpServer, hooks: ProcessHooks) {
    this.#transport =
      "url" in server
        ? new StreamableHTTPClientTransport(new URL(server.url), { requestInit: { headers: server.headers } })
        : new StdioTransport(server, hooks);
    this.#client.onclose = (): void => {
      this.isClosed = true;
    };
    this.#client.setNotificationHandler(ToolListChangedNotificationSchema, () => {
      this.isStale = true;
    });
  }

  /** Connects first, if it hasn't yet. */
  async listTools(): Promise<Tool[]> {
    const listing = this.#list();
    try {
      // One deadline for it all: the SDK times requests only, and not the notification between them.
      const settled = listing.then(
        () => {},
        () => {},
      );
      if ((await firstOf(settled, limits.mcpConnectTimeoutMs)) === "timeout")
        throw new Error("it did not answer in time");
      return await listing;
    } catch (error) {
      void this.close();
      const stderr = this.#transport instanceof StdioTransport ? this.#transport.stderr : "";
      throw new Error([explain(error), stderr.trim()].filter(Boolean).join(": "));
    }
  }

  async call(name: string, input: Record<string, unknown>): Promise<CallToolResult> {
    try {
      const options = { timeout: limits.mcpCallTimeoutMs };
      return (await this.#client.callTool({ name, arguments: input }, undefined, options)) as CallToolResult;
    } catch (error) {
      // Over HTTP, a failed request is the only sign that the server has gone or has forgotten this client.
      if (!(error instanceof McpError)) await this.close();
      throw new Error(explain(error));
    }
  }

  async close(): Promise<void> {
    this.isClosed = true;
    await this.#client.close();
  }

  async #list(): Promise<Tool[]> {
    if (!this.#hasStarted) {
      this.#hasStarted = true;
      await this.#client.connect(this.#transport);
    }
    this.isStale = false;
    const tools: Tool[] = [];
    if (!this.#client.getServerCapabilities()?.tools) return tools;
    let cursor: string | undefined;
    do {
      const page = await this.#client.listTools({ cursor });
      tools.push(...page.tools);
      cursor = page.nextCursor;
    } while (cursor);
    return tools;
  }
}

/** `fetch` keeps its reason in `cause`. */
function explain(error: unknown): string {
  return messageOf((error as Error).cause ?? error);
}
