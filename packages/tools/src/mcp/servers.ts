import type { McpServer } from "@baton/config";
import { limits } from "@baton/protocol";
import type { Tool } from "../tool.ts";
import { searchTools } from "./search.ts";
import { Server, type ServerHost } from "./server.ts";

/** What a node's MCP servers offer a turn. */
export interface McpOffer {
  /** Shown to the model. */
  listed: readonly Tool[];
  /** Found through the search tool. */
  searched: readonly Tool[];
  /** For the model. Empty if no server has any. */
  instructions: string;
  /** For the user. */
  problems: string[];
}

/** All of a node's MCP servers. */
export class McpServers {
  readonly #servers: Server[];
  /** By the list of names that was asked for. */
  readonly #splits = new Map<unknown, { from: (readonly Tool[])[]; tools: Pick<McpOffer, "listed" | "searched"> }>();

  constructor(configs: Record<string, McpServer>, host: ServerHost) {
    this.#servers = Object.entries(configs).map(([name, config]) => new Server(name, config, host));
  }

  /** Starts the servers that aren't running. The lists are the same arrays for as long as the tools are the same. */
  async offer(only?: readonly string[]): Promise<McpOffer> {
    const servers = this.#servers.filter(({ name }) => only?.includes(name) ?? true);
    await Promise.all(servers.map((server) => server.refresh()));
    let known = this.#splits.get(only);
    if (!known?.from.every((tools, index) => tools === servers[index]?.tools)) {
      known = { from: servers.map(({ tools }) => tools), tools: split(servers) };
      this.#splits.set(only, known);
    }
    const instructions = servers
      .filter((server) => server.instructions)
      .map(({ name, instructions }) => `The MCP server "${name}" says this about its tools:\n\n${instructions}`);
    return {
      ...known.tools,
      instructions: instructions.join("\n\n"),
      problems: servers.flatMap(({ problems }) => problems),
    };
  }

  async close(): Promise<void> {
    await Promise.all(this.#servers.map((server) => server.close()));
  }
}

const bytesOf = (tools: readonly Tool[]): number => JSON.stringify(tools.map(({ spec }) => spec)).length;

/** Lists whole servers, the smallest first, while they fit. The rest go behind the search tool. */
function split(servers: readonly Server[]): Pick<McpOffer, "listed" | "searched"> {
  const listed: Tool[] = [];
  const searched = new Map<string, readonly Tool[]>();
  for (const { name, tools } of servers.toSorted((a, b) => a.tools.length - b.tools.length)) {
    const together = [...listed, ...tools];
    const { count, bytes } = limits.mcpListedTools;
    if (together.length <= count && bytesOf(together) <= bytes) listed.push(...tools);
    else searched.set(name, tools);
  }
  if (searched.size > 0) listed.push(...searchTools(searched));
  return { listed, searched: [...searched.values()].flat() };
}
