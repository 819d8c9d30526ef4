import type { Command } from "commander";
import { addSessionFlags } from "../session-flags.ts";

/** The commands that editors and other agents start, and talk to on stdin and stdout. */
export function registerEditors(program: Command): void {
  const acp = program.command("acp").description("be an ACP agent, so that an editor can drive sessions");
  addSessionFlags(acp).action(async (flags) => (await import("../editors/acp/agent.ts")).serveAcp(flags));

  const mcp = program
    .command("mcp")
    .description("let another agent use the cluster")
    .command("serve")
    .description("be an MCP server that starts, watches, messages and pulls sessions, within these flags");
  addSessionFlags(mcp).action(async (flags) => (await import("../editors/mcp/server.ts")).serveMcp(flags));
}
