// An MCP server whose one tool notes its process id in a file, and never finishes.
import { appendFileSync } from "node:fs";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { z } from "zod";

const server = new McpServer({ name: "slow", version: "1" });
server.registerTool("work", { inputSchema: { marks: z.string() } }, ({ marks }) => {
  appendFileSync(marks, `${process.pid}\n`);
  return new Promise(() => setInterval(() => {}, 1000));
});
await server.connect(new StdioServerTransport());
