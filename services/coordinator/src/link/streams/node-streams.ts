import type { Bus, MessageSocket } from "@baton/link";
import type { StreamAddress } from "@baton/protocol";
import type { Clock, Random } from "@baton/runtime";
import { BusSockets } from "./bus-sockets.ts";
import { splice } from "./splice.ts";

/** A stream that waits for its node. */
export interface ExpectedStream {
  readonly address: StreamAddress;
  /** The only node that may connect. Set it before that node can hear of the address. */
  nodeId?: string;
  readonly socket: Promise<MessageSocket>;
  /** Refuses a node that has not connected yet. */
  cancel(): void;
}

/** Streams with nodes. A node only dials out, so it is given an address, and connects through any coordinator. */
export class NodeStreams {
  readonly #coordinatorId: string;
  readonly #clock: Clock;
  readonly #random: Random;
  readonly #peers: BusSockets;
  readonly #waiting = new Map<string, { expected: ExpectedStream; resolve(socket: MessageSocket): void }>();

  constructor(bus: Bus, coordinatorId: string, clock: Clock, random: Random) {
    this.#coordinatorId = coordinatorId;
    this.#clock = clock;
    this.#random = random;
    this.#peers = new BusSockets(bus, coordinatorId, (streamId, nodeId, socket) =>
      this.#deliver(streamId, Buffer.from(nodeId).toString(), socket),
    );
  }

  expect(): ExpectedStream {
    const streamId = this.#random.hex(16);
    let resolve = (_: MessageSocket): void => {};
    const expected: ExpectedStream = {
      address: { coordinatorId: this.#coordinatorId, streamId },
      socket: new Promise((settle) => {
        resolve = settle;
      }),
      cancel: () => void this.#waiting.delete(streamId),
    };
    this.#waiting.set(streamId, { expected, resolve });
    return expected;
  }

  /** Takes a node's connection to the coordinator that waits for it. That may be another one. */
  accept({ coordinatorId, streamId }: StreamAddress, nodeId: string, socket: MessageSocket): void {
    if (coordinatorId === this.#coordinatorId) this.#deliver(streamId, nodeId, socket);
    // Both become part of a subject.
    else if (![coordinatorId, streamId].every((id) => /^\w{1,40}$/.test(id))) socket.close();
    else splice(socket, this.#peers.connect(coordinatorId, streamId, Buffer.from(nodeId)), this.#clock);
  }

  #deliver(streamId: string, nodeId: string, socket: MessageSocket): void {
    const waiting = this.#waiting.get(streamId);
    if (waiting?.expected.nodeId !== nodeId) {
      socket.close();
      return;
    }
    this.#waiting.delete(streamId);
    waiting.resolve(socket);
  }
}
