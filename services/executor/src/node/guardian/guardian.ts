import { type ChildProcess, spawn } from "node:child_process";
import { proxyFor } from "@baton/config/proxy";
import { BootRef, encode, routes } from "@baton/protocol";
import type { Clock, Timer } from "@baton/runtime";
import type { TreeId } from "@baton/tools/process-members";
import type { Logger } from "pino";
import type { CoordinatorHttp } from "../../link/http.ts";
import type { GuardianMessage } from "./messages.ts";

const restartDelayMs = 500;

/** Keeps a guardian process running, and tells it what to kill and whom to tell if this process dies. */
export class Guardian {
  readonly #script: string;
  readonly #clock: Clock;
  readonly #log: Logger;
  /** By mark. */
  readonly #trees = new Map<number, TreeId>();
  #report?: GuardianMessage;
  #child?: ChildProcess;
  #restartTimer?: Timer;
  #closed = false;

  constructor(script: string, clock: Clock, log: Logger) {
    this.#clock = clock;
    this.#script = script;
    this.#log = log;
    this.#start();
  }

  watch(tree: TreeId): void {
    this.#trees.set(tree.mark, tree);
    this.#send({ watch: tree });
  }

  forget(tree: TreeId): void {
    this.#trees.delete(tree.mark);
    this.#send({ forget: tree });
  }

  reportTo({ urls, authorization, ca }: CoordinatorHttp, boot: number): void {
    const bodyBase64 = Buffer.from(encode(BootRef, { boot })).toString("base64");
    const coordinators = urls.map((url) => ({ url, proxy: proxyFor(url)?.href }));
    this.#report = {
      report: { coordinators, path: routes.link("died"), probePath: routes.liveness, authorization, ca, bodyBase64 },
    };
    this.#send(this.#report);
  }

  /** Resolves when the guardian has done what it does at a death. */
  async close(): Promise<void> {
    this.#closed = true;
    this.#restartTimer?.cancel();
    const child = this.#child;
    if (!child) return;
    child.ref();
    await new Promise((resolve) => child.once("exit", resolve).stdin?.end());
  }

  #start(): void {
    if (this.#closed) return;
    // In a session of its own, so that a signal to the executor's process group doesn't take it too.
    const child = spawn(process.execPath, ["--max-semi-space-size=1", this.#script], {
      detached: true,
      stdio: ["pipe", "ignore", "inherit"],
      env: { NODE_EXTRA_CA_CERTS: process.env.NODE_EXTRA_CA_CERTS },
    });
    this.#child = child;
    child.unref();
    child.stdin.on("error", () => {});
    child.on("error", (err) => this.#log.error({ err }, "The guardian could not be started"));
    child.on("close", () => {
      this.#child = undefined;
      if (!this.#closed) this.#restartTimer = this.#clock.after(restartDelayMs, () => this.#start());
    });
    if (this.#report) this.#send(this.#report);
    for (const watch of this.#trees.values()) this.#send({ watch });
  }

  #send(message: GuardianMessage): void {
    this.#child?.stdin?.write(`${JSON.stringify(message)}\n`);
  }
}
