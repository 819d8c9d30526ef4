import { type ChildProcess, spawn } from "node:child_process";
import type { Server, Socket } from "node:net";
import { systemProgram } from "../isolation/bubblewrap.ts";

/**
 * Keeps the namespace alive, makes sockets in it, and passes them out. It ends when its channel closes, and so with the
 * node. It runs outside the sandbox's other namespaces, where no confined command can see it.
 */
const keeper = `
const net = require("node:net");
process.on("disconnect", () => process.exit()).on("message", ({ id, host, port }) => {
  const socket = port ? net.connect({ host, port }) : net.createServer().listen(0, host);
  const reply = (handle) => process.send({ id, pid: process.pid }, handle, () => port || socket.close());
  socket.on("error", () => reply()).on(port ? "connect" : "listening", () => reply(socket));
});`;

/** A network that has only a loopback. This process can listen and connect in it. */
export class NetworkNamespace {
  isOpen = true;
  readonly #keeper: ChildProcess;
  readonly #waiting = new Map<number, (handle?: unknown) => void>();
  #lastId = 0;
  #pid = 0;

  constructor() {
    const args = [..."--unshare-user --unshare-net --dev-bind / / --".split(" "), process.execPath, "-e", keeper];
    const fail = (): void => {
      this.isOpen = false;
      for (const resolve of this.#waiting.values()) resolve();
    };
    this.#keeper = spawn(systemProgram("bwrap"), args, {
      cwd: "/",
      env: {},
      detached: true,
      stdio: ["ignore", "ignore", "ignore", "ipc"],
    });
    this.#keeper.on("error", fail).on("disconnect", fail);
    this.#keeper.on("message", ({ id, pid }: { id: number; pid: number }, handle) => {
      this.#pid = pid;
      this.#waiting.get(id)?.(handle);
      this.#waiting.delete(id);
    });
  }

  /** The command line that runs whatever follows it in this network. Known once `listen` has returned. */
  get prefix(): string[] {
    return [systemProgram("nsenter"), `--target=${this.#pid}`, "--user", "--net", "--preserve-credentials", "--"];
  }

  /** On a free port of its loopback. */
  async listen(): Promise<Server> {
    const listener = await this.#request<Server>({ host: "127.0.0.1" });
    if (!listener) throw new Error("The sandbox's network could not be made.");
    return listener;
  }

  /** Undefined if nothing listens there. */
  connect(host: string, port: number): Promise<Socket | undefined> {
    return this.#request<Socket>({ host, port });
  }

  close(): void {
    if (this.#keeper.connected) this.#keeper.disconnect();
  }

  #request<Handle>(request: { host: string; port?: number }): Promise<Handle | undefined> {
    return new Promise((resolve) => {
      if (!this.isOpen) return resolve(undefined);
      this.#waiting.set(++this.#lastId, (handle) => resolve(handle as Handle | undefined));
      this.#keeper.send({ ...request, id: this.#lastId });
    });
  }
}
