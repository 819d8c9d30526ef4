// What a user may reach on a session's node: the same as the session's commands, without the approvals.
import { once } from "node:events";
import { connect, type Socket } from "node:net";
import { BatonError, type ShellRequest } from "@baton/protocol";
import { commandEnvironment, inheritedEnvironment } from "../commands/environment.ts";
import type { CommandHost } from "../commands/session-commands.ts";
import type { Extras } from "../confiner.ts";
import type { PermissionContext } from "../permissions/decide.ts";
import { lowerOf } from "../permissions/levels.ts";
import type { Confinement } from "../sandbox/sandbox.ts";
import { type OnOutput, Shell, terminalPaths } from "./shell.ts";

export interface ShellSite extends CommandHost {
  permissions: PermissionContext;
  isUsersMachine: boolean;
  confine(extra: Extras): Promise<Confinement | undefined>;
}

export function requireCommands({ policy, cap }: PermissionContext): void {
  if (lowerOf(policy.level, cap) !== "read-only") return;
  const cause =
    cap === "read-only"
      ? "The session's node was started with --max-permissions read-only"
      : "The session is read-only (/permissions changes that)";
  throw new BatonError("forbidden", `${cause}, so it has no shell and no forwarded port.`);
}

function environmentOf({ terminal, term }: ShellRequest, secretEnv: readonly string[]): NodeJS.ProcessEnv {
  if (!terminal) return commandEnvironment(secretEnv);
  // A service often has no locale, and line editing would then break every character beyond ASCII.
  return { LANG: "C.UTF-8", ...inheritedEnvironment(secretEnv), TERM: term || "xterm-256color" };
}

export async function startShell(site: ShellSite, request: ShellRequest, onOutput: OnOutput): Promise<Shell> {
  const { permissions, pipes, secretEnv, hooks } = site;
  requireCommands(permissions);
  const stdout = await pipes.take();
  const stderr = await pipes.take();
  const confinement = await site
    .confine({ readable: request.terminal ? terminalPaths() : [], writable: [], hosts: [] })
    .catch((error) => {
      for (const pipe of [stdout, stderr]) pipes.release(pipe);
      throw error;
    });
  return new Shell({
    ...request,
    hooks,
    onOutput,
    confinement,
    pipes: { stdout, stderr },
    directory: permissions.paths.root,
    env: { ...environmentOf(request, secretEnv), ...confinement?.env },
    // The account that runs a server often has `nologin` for a shell.
    program: (site.isUsersMachine && process.env.SHELL) || "bash",
  });
}

/** Undefined if nothing listens. A server that was told `localhost` may have taken either address. */
export async function connectToLoopback(port: number): Promise<Socket | undefined> {
  for (const host of ["127.0.0.1", "::1"]) {
    const socket = connect({ host, port, allowHalfOpen: true, noDelay: true });
    if (await once(socket, "connect").catch(() => false)) return socket;
  }
  return undefined;
}
