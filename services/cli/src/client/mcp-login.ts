import { createInterface } from "node:readline";
import { batonHome, configPath, type HttpMcpServer, loadConfig } from "@baton/config";
import { BatonError } from "@baton/protocol";
import { hasOwnCredential, logIn, readLogin, removeLogin } from "@baton/tools/mcp-login";
import { openIfTerminal } from "./output/browser.ts";
import { note, print } from "./output/output.ts";

function httpServer(home: string, name: string): HttpMcpServer {
  const servers = new Map(Object.entries(loadConfig(home).mcpServers));
  const server = servers.get(name);
  if (!server) {
    const known = servers.size > 0 ? `It has ${[...servers.keys()].join(", ")}.` : "Add it under mcp_servers.";
    throw new BatonError("invalid", `There is no MCP server "${name}" in ${configPath(home)}. ${known}`);
  }
  if (!("url" in server))
    throw new BatonError("invalid", `"${name}" is a program, and needs no login. Give it its key in \`env\`.`);
  if (server.unsetEnv) throw new BatonError("invalid", `"${name}" needs the environment variable ${server.unsetEnv}.`);
  if (hasOwnCredential(server))
    throw new BatonError("invalid", `"${name}" has an Authorization header, which is used instead. Remove it first.`);
  return server;
}

export async function logInToMcp(name: string): Promise<void> {
  const home = batonHome();
  const server = httpServer(home, name);
  const lines = createInterface({ input: process.stdin });
  await logIn(home, name, server, {
    visit(url): void {
      note("Log in at this address:");
      print(url);
      note(
        "If your browser is on another machine, it ends on a page that doesn't load. Paste that page's address here.",
      );
      void openIfTerminal(url);
    },
    pasted: lines,
    onBadPaste: () => note("That is not the address of this login. It starts with http://127.0.0.1."),
  }).finally(() => {
    lines.close();
    process.stdin.destroy();
  });
  note(`Logged in to ${name}. This machine's node uses the login from its next turn.`);
}

export function logOutOfMcp(name: string): void {
  const home = batonHome();
  if (!/^[\w.-]+$/.test(name) || !readLogin(home, name))
    throw new BatonError("not_found", `This home has no login to "${name}".`);
  removeLogin(home, name);
  note(`Logged out of ${name}.`);
}
