import type { McpServer } from "@baton/config";
import { limits, messageOf, type RunOptions, version } from "@baton/protocol";
import {
  type CallToolResult,
  Client,
  ProtocolError,
  SdkError,
  SdkErrorCode,
  SdkHttpError,
  StreamableHTTPClientTransport,
  type Tool,
  type Transport,
} from "@modelcontextprotocol/client";
import { z } from "zod";
import type { ProcessHooks } from "../processes/process-tree.ts";
import { firstOf } from "../processes/wait.ts";
import { type ListedTool, LoginNeeded, SessionExpired } from "./listed.ts";
import { fetchWithLogin, hasOwnCredential } from "./oauth.ts";
import { StdioTransport } from "./stdio.ts";

/** The SDK's own schema refuses a whole list for one tool that is out of form. */
const toolsPage = z.object({
  tools: z.array(z.looseObject({ name: z.string() }).optional().catch(undefined)),
  nextCursor: z.string().nullish(),
});

/** One session with an MCP server. */
export class Connection {
  isClosed = false;
  /** The server has announced other tools since they were listed. */
  isStale = true;
  readonly #name: string;
  readonly #server: McpServer;
  readonly #host: ProcessHooks & { batonHome: string };
  #client?: Client;
  #transport?: Transport;
  #runningCalls = 0;

  constructor(name: string, server: McpServer, host: ProcessHooks & { batonHome: string }) {
    this.#name = name;
    this.#server = server;
    this.#host = host;
  }

  get instructions(): string {
    return this.#client?.getInstructions()?.trim() ?? "";
  }

  /** Connects first, if it hasn't yet. */
  async listTools(): Promise<ListedTool[]> {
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
      const explained = this.#explain(error);
      this.#retire();
      const stderr = this.#transport instanceof StdioTransport ? this.#transport.stderr.trim() : "";
      throw stderr ? new Error(`${explained.message}: ${stderr}`) : explained;
    }
  }

  /** Aborting `stop` tells the server to cancel the call. */
  async call(
    tool: ListedTool,
    input: Record<string, unknown>,
    { stop, onOutput }: RunOptions,
  ): Promise<CallToolResult> {
    this.#runningCalls++;
    try {
      return await (this.#client as Client).callTool(
        { name: tool.name, arguments: input },
        {
          signal: stop,
          timeout: limits.mcpCallTimeoutMs,
          resetTimeoutOnProgress: true,
          maxTotalTimeout: limits.mcpLongestCallMs,
          onprogress: ({ progress, total, message }) =>
            onOutput(`${message ?? (total ? `${progress}/${total}` : progress)}\n`),
          // A result that strays from its schema is still the result of a call that ran, so it isn't checked.
          toolDefinition: { name: tool.name, inputSchema: (tool.inputSchema ?? {}) as Tool["inputSchema"] },
        },
      );
    } catch (error) {
      // Over HTTP, a failed request is the only sign that the server has gone or has forgotten this client.
      const isTimeout = error instanceof SdkError && error.code === SdkErrorCode.RequestTimeout;
      if ("url" in this.#server && !(error instanceof ProtocolError || isTimeout || stop.aborted)) this.isClosed = true;
      throw this.#explain(error);
    } finally {
      this.#runningCalls--;
      if (this.isClosed) this.#retire();
    }
  }

  async close(): Promise<void> {
    this.isClosed = true;
    await Promise.all([this.#client?.close(), this.#transport?.close()]);
  }

  /** Takes no more calls, but lets other sessions' running ones end. */
  #retire(): void {
    this.isClosed = true;
    if (this.#runningCalls === 0) void this.close();
  }

  async #list(): Promise<ListedTool[]> {
    const client = this.#client ?? (await this.#connect());
    this.isStale = false;
    const tools: ListedTool[] = [];
    if (!client.getServerCapabilities()?.tools) return tools;
    let cursor: string | null | undefined;
    do {
      const page = await client.request({ method: "tools/list", params: cursor ? { cursor } : {} }, toolsPage);
      tools.push(...page.tools.filter((tool) => tool !== undefined));
      cursor = page.nextCursor;
    } while (cursor && !this.isClosed);
    return tools;
  }

  /**
   * Specification 2026-07-28 opens with `server/discover`, and earlier ones with `initialize`. Some older programs
   * exit on a request that comes before `initialize`, so a program is tried the old way first.
   */
  async #connect(): Promise<Client> {
    const isHttp = "url" in this.#server;
    try {
      return await this.#open(isHttp ? "auto" : "legacy");
    } catch (error) {
      const isRefusal = isHttp
        ? error instanceof SdkError && error.code === SdkErrorCode.EraNegotiationFailed
        : error instanceof ProtocolError;
      if (!isRefusal || this.isClosed || rootCause(error) instanceof LoginNeeded) throw error;
      return this.#open(isHttp ? "legacy" : "auto");
    }
  }

  async #open(mode: "auto" | "legacy"): Promise<Client> {
    const server = this.#server;
    void this.#transport?.close();
    this.#transport =
      "url" in server
        ? new StreamableHTTPClientTransport(new URL(server.url), {
            requestInit: { headers: server.headers },
            fetch: hasOwnCredential(server) ? undefined : fetchWithLogin(this.#host.batonHome, this.#name, server),
          })
        : new StdioTransport(server, this.#host);
    const onChanged = (): void => {
      this.isStale = true;
    };
    const listChanged = { tools: { autoRefresh: false, debounceMs: 0, onChanged } };
    const client = new Client({ name: "baton", version }, { versionNegotiation: { mode }, listChanged, logger: {} });
    await client.connect(this.#transport);
    client.onclose = (): void => {
      this.isClosed = true;
    };
    this.#client = client;
    return client;
  }

  #explain(error: unknown): Error {
    const cause = rootCause(error);
    if (cause instanceof LoginNeeded) return cause;
    if (!(error instanceof SdkHttpError)) return new Error(messageOf(cause));
    const said = String(error.data.text || error.statusText || error.message);
    // The specification says 404, and servers copied from the SDK's examples say 400.
    const isUnknownSession = error.status === 404 || (error.status === 400 && /session/i.test(said));
    const Kind = isUnknownSession && this.#client && this.#transport?.sessionId ? SessionExpired : Error;
    return new Kind(`it answered ${error.status}: ${said}`);
  }
}

/** `fetch` and the SDK keep the reason in `cause`. */
function rootCause(error: unknown): unknown {
  return error instanceof Error && error.cause ? rootCause(error.cause) : error;
}
