import { createHash } from "node:crypto";
import { BatonError } from "@baton/protocol";
import type { Process } from "./process.ts";

export const mishaps = ["drop", "delay", "double", "reorder", "lose a reply", "lose a commit's reply"] as const;
export type Mishap = (typeof mishaps)[number];

const between = (least: number, most: number) => least + Math.floor(Math.random() * (most - least + 1));
/** How often a connection tries again to cross a partition. */
const retransmitMs = 100;

/** What lies between the hosts. */
export class Network {
  /** How likely each mishap is, each time that it could happen. */
  readonly odds: Partial<Record<Mishap, number>> = {};
  onMishap: (mishap: Mishap) => void = () => {};
  /** Of all that was delivered, and when. */
  readonly history = createHash("sha256");
  readonly #cuts: [string, string | undefined][] = [];

  /** Silences a host towards one other, or all, and closes no connection. */
  cutOff(host: string, from?: string) {
    this.#cuts.push([host, from]);
  }

  heal(host: string) {
    this.#cuts.splice(0, this.#cuts.length, ...this.#cuts.filter(([cut]) => cut !== host));
  }

  isCut(a: string, b: string) {
    return this.#cuts.some(([host, from]) => (host === a && (from ?? b) === b) || (host === b && (from ?? a) === a));
  }

  befalls(mishap: Mishap) {
    const befalls = Math.random() < (this.odds[mishap] ?? 0);
    if (befalls) this.onMishap(mishap);
    return befalls;
  }

  /** As TCP: in order, and all or nothing until it closes. It closes when either process ends. */
  connect(client: Process, server: Process, onClose: { client?(): void; server?(): void } = {}) {
    const [toServer, toClient] = [this.#lane(client, server), this.#lane(server, client)];
    const connection = {
      isOpen: true,
      toServer: (arrive: () => void) => void (connection.isOpen && toServer(arrive)),
      toClient: (arrive: () => void) => void (connection.isOpen && toClient(arrive)),
      close() {
        if (!connection.isOpen) return;
        connection.isOpen = false;
        for (const end of [client, server]) end.off("exit", connection.close);
        if (onClose.server) toServer(onClose.server);
        if (onClose.client) toClient(onClose.client);
      },
    };
    for (const end of [client, server]) end.on("exit", connection.close);
    if (!server.isAlive) connection.close();
    return connection;
  }

  /** Has the server run `serve`, and brings the outcome back. */
  request<Result>(client: Process, server: Process, timeoutMs: number, serve: () => Promise<Result>) {
    return new Promise<Result>((resolve, reject) => {
      const fail = () => reject(new BatonError("unavailable", `${server.host} did not answer.`));
      const connection = this.connect(client, server, { client: fail });
      const timer = client.after(timeoutMs, () => {
        fail();
        connection.close();
      });
      connection.toServer(() => {
        const outcome = serve();
        const arrive = () => {
          timer.cancel();
          resolve(outcome);
        };
        const reply = () => {
          if (!this.befalls("lose a reply")) connection.toClient(arrive);
          connection.close();
        };
        outcome.then(reply, reply);
      });
    });
  }

  #lane(from: Process, to: Process) {
    const queue: (() => void)[] = [];
    const deliver = () => {
      if (!to.isAlive) return;
      if (this.isCut(from.host, to.host)) return void setTimeout(deliver, retransmitMs);
      this.history.update(`${Date.now()} ${from.host} ${to.host} ${queue.length}\n`);
      for (const arrive of queue.splice(0)) to.run(arrive);
    };
    return (arrive: () => void) => {
      if (queue.push(arrive) === 1) setTimeout(deliver, this.befalls("delay") ? between(20, 400) : between(1, 3));
    };
  }
}

export type Connection = ReturnType<Network["connect"]>;
