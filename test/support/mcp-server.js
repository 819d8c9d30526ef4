// An MCP server whose one tool notes its process id in a file, and never finishes.
import { appendFileSync } from "node:fs";
import { McpServer } from "@modelcontextprotocol/server";
import { StdioServerTransport } from "@modelcontextprotocol/server/stdio";
import { z } from "zod";

const server = new McpServer({ name: "slow", version: "1" });
server.registerTool("work", { inputSchema: z.object({ marks: z.string() }) }, ({ marks }) => {
  appendFileSync(marks, `${process.pid}\n`);
  return new Promise(() => setInterval(() => {}, 1000));
});
await server.connect(new StdioServerTransport());
