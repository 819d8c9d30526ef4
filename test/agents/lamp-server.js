// An MCP server with one tool, which adds a line to the file that is its argument.
import { appendFileSync } from "node:fs";
import { McpServer } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";

serveStdio(() => {
  const server = new McpServer({ name: "lamp", version: "1" });
  server.registerTool("light", { description: "Lights the lamp" }, () => {
    appendFileSync(process.argv[2], "lit\n");
    return { content: [{ type: "text", text: "It is lit." }] };
  });
  return server;
});
