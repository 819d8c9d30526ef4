import type { Command } from "commander";
import { addSessionFlags } from "../session-flags.ts";

/** The commands that editors and other agents start, and talk to on stdin and stdout. */
export function registerEditors(program: Command): void {
  const acp = program.command("acp").description("be an ACP agent, so that an editor can drive sessions");
  addSessionFlags(acp).action(async (flags) => (await import("../editors/acp/agent.ts")).serveAcp(flags));

  const mcp = program.command("mcp").description("log in to an MCP server, or let another agent use the cluster");
  const logins = (): Promise<typeof import("../client/mcp-login.ts")> => import("../client/mcp-login.ts");
  mcp
    .command("login <name>")
    .description("log this machine in to one of its config's MCP servers, by OAuth")
    .action(async (name) => (await logins()).logInToMcp(name));
  mcp
    .command("logout <name>")
    .description("forget that login")
    .action(async (name) => (await logins()).logOutOfMcp(name));
  const serve = mcp
    .command("serve")
    .description("be an MCP server that starts, watches, messages and pulls sessions, within these flags");
  addSessionFlags(serve).action(async (flags) => (await import("../editors/mcp/server.ts")).serveMcp(flags));
}
