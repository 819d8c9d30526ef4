import type { Bus, Message, MessageSocket } from "@baton/link";
import { limits, subjects } from "@baton/protocol";

interface Open {
  socket: MessageSocket;
  /** How many messages have arrived. */
  received: number;
}

/** Called when another coordinator connects, with the first message that it sent. */
type OnConnect = (streamId: string, greeting: Uint8Array, socket: MessageSocket) => void;

/**
 * Sockets between two coordinators, which may reach each other only through the bus. Messages are numbered, since the
 * bus may lose any: a gap closes the socket. An empty message says that the other side has closed.
 */
export class BusSockets {
  readonly #bus: Bus;
  readonly #coordinatorId: string;
  readonly #onConnect: OnConnect;
  /** By the other coordinator's id and the stream's. */
  readonly #open = new Map<string, Open>();

  constructor(bus: Bus, coordinatorId: string, onConnect: OnConnect) {
    this.#bus = bus;
    this.#coordinatorId = coordinatorId;
    this.#onConnect = onConnect;
    bus.subscribe(subjects.stream(coordinatorId, "*", "*", "*"), (message) => this.#receive(message));
    bus.onConnection(() => {
      for (const { socket } of [...this.#open.values()]) socket.close();
    });
  }

  connect(peerId: string, streamId: string, greeting: Uint8Array): MessageSocket {
    const { socket } = this.#add(peerId, streamId, { sent: 0, received: 1 });
    socket.send(greeting);
    return socket;
  }

  /** Only a greeting has the number 0, so the side that answers counts from 1. */
  #add(peerId: string, streamId: string, { sent, received }: { sent: number; received: number }): Open {
    const key = `${peerId}.${streamId}`;
    const publish = (data?: Uint8Array): void =>
      this.#bus.publish(subjects.stream(peerId, this.#coordinatorId, streamId, sent++), data);
    const socket: MessageSocket = {
      onMessage(): void {},
      onClose(): void {},
      send: (message): void => {
        if (message.length > limits.maxNatsPayloadBytes) socket.close();
        else if (this.#open.get(key) === open && message.length > 0) publish(message);
      },
      close: (): void => {
        if (this.#open.get(key) !== open) return;
        this.#open.delete(key);
        publish();
        socket.onClose();
      },
    };
    const open = { socket, received };
    this.#open.set(key, open);
    return open;
  }

  #receive({ subject, data }: Message): void {
    const [peerId = "", streamId = "", seq] = subject.split(".").slice(-3);
    const open = this.#open.get(`${peerId}.${streamId}`);
    if (!open) {
      if (seq === "0") this.#onConnect(streamId, data, this.#add(peerId, streamId, { sent: 1, received: 1 }).socket);
    } else if (Number(seq) !== open.received++ || data.length === 0) open.socket.close();
    else open.socket.onMessage(data);
  }
}
