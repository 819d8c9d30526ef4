import { type Command, InvalidArgumentError } from "commander";

function ports(text: string): { localPort: number; port: number } {
  const [, local, remote] = /^(?:(\d{1,5}):)?(\d{1,5})$/.exec(text) ?? [];
  const [localPort, port] = [Number(local ?? remote), Number(remote)];
  if (port >= 1 && port <= 65_535 && localPort <= 65_535) return { localPort, port };
  throw new InvalidArgumentError("Give PORT or LOCAL:PORT, such as 3000 or 8080:3000. Ports go up to 65535.");
}

/** The commands that reach into a session on its node. */
export function registerShell(program: Command): void {
  program
    .command("shell")
    .description("open a terminal in a session's workspace, on its node, or run one command there")
    .usage("<id> [-- command...]")
    .argument("<id>")
    .argument("[command...]", "a program and its arguments, or one quoted line for bash")
    .action(async (id, words) => (await import("../client/session/shell.ts")).shell(id, words));
  program
    .command("forward")
    .description("make a port on a session's node a port on this machine, until Ctrl-C")
    .argument("<id>")
    .argument("<[local:]port>", "a local port of 0 takes any that is free", ports)
    .action(async (id, pair) => (await import("../client/session/forward.ts")).forwardPort(id, pair));
}
