import { once } from "node:events";
import { createServer, type Server, type Socket } from "node:net";
import type { Supervisor } from "@baton/protocol";
import { probeSandbox } from "./isolation/bubblewrap.ts";
import { SessionNetwork } from "./network/session-network.ts";
import { hasOwnNetwork, isConfined, isSandboxed, type PermissionContext } from "./permissions/decide.ts";
import { HostGate } from "./permissions/host-gate.ts";
import type { Confinement, ExtraPaths, Sandbox } from "./sandbox/sandbox.ts";
import type { Supervision } from "./tool.ts";

/** What an outside agent needs besides the workspace. */
export interface Extras extends ExtraPaths {
  hosts: readonly string[];
}

export const noSandbox =
  "Commands must be confined here, and this node has no sandbox. It needs Linux with bubblewrap installed. " +
  "The user can install it, or choose another node or permission level.";

/** Confines a node's processes as their session's permissions ask, and keeps each session's network. */
export class Confiner {
  readonly #openHosts: readonly string[];
  readonly #sessions = new Map<string, { gate: HostGate; network: SessionNetwork }>();
  #probe: Promise<boolean> | undefined;

  /** `openHosts` are those that the node's owner lets every sandbox reach. */
  constructor(openHosts: readonly string[]) {
    this.#openHosts = openHosts;
  }

  hasSandbox(): Promise<boolean> {
    this.#probe ??= probeSandbox();
    return this.#probe;
  }

  /** Undefined if the process needs no confinement. */
  async confine(sandbox: Sandbox, permissions: PermissionContext, extra?: Extras): Promise<Confinement | undefined> {
    if (!isConfined(permissions)) return undefined;
    if (!(await this.hasSandbox())) throw new Error(noSandbox);
    const { gate, network } = hasOwnNetwork(permissions) ? this.#networkOf(permissions) : {};
    const confinement = await sandbox.open({ isSandboxed: isSandboxed(permissions), network, extra });
    if (!gate || !extra) return confinement;
    const hosts = extra.hosts.map((host) => (host.includes(":") ? host : `${host}:443`));
    gate.openHosts.add(hosts);
    return {
      ...confinement,
      close: (): Promise<string[]> => confinement.close().finally(() => gate.openHosts.delete(hosts)),
    };
  }

  /** Lets the session's processes ask for hosts through a running call. */
  supervise(permissions: PermissionContext, supervisor: Supervisor | undefined): Supervision | undefined {
    return supervisor && hasOwnNetwork(permissions)
      ? this.#networkOf(permissions).gate.supervise(supervisor)
      : undefined;
  }

  /** On a free port of the loopback that the session's processes have. */
  async listen(permissions: PermissionContext): Promise<Server> {
    if (hasOwnNetwork(permissions)) return this.#networkOf(permissions).network.listen();
    const listener = createServer().listen(0, "127.0.0.1");
    await once(listener, "listening");
    return listener;
  }

  /** To a port of the session's own network. Undefined if it has none, or nothing listens there. */
  async connect(sessionId: string, port: number): Promise<Socket | undefined> {
    return this.#sessions.get(sessionId)?.network.connect(port);
  }

  close(): void {
    for (const { network } of [...this.#sessions.values()]) network.close();
  }

  #networkOf(permissions: PermissionContext): { gate: HostGate; network: SessionNetwork } {
    const { sessionId } = permissions.paths;
    const known = this.#sessions.get(sessionId);
    if (known?.network.isOpen) {
      known.gate.permissions = permissions;
      return known;
    }
    const gate = new HostGate(permissions);
    gate.openHosts.add(this.#openHosts);
    const network = new SessionNetwork(gate, () => {
      if (this.#sessions.get(sessionId)?.network === network) this.#sessions.delete(sessionId);
    });
    this.#sessions.set(sessionId, { gate, network });
    return { gate, network };
  }
}
