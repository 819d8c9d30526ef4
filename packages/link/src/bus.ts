import { limits, packBySize } from "@baton/protocol";

export interface Message {
  subject: string;
  data: Uint8Array;
  /** Where the sender wants its reply, if it wants one. */
  reply?: string;
  /** This is no reply, but the bus reporting that nobody subscribes to the request's subject. */
  noResponders?: boolean;
}

/** Publish and subscribe, with NATS's subjects and wildcards. Any message may be lost. */
export interface Bus {
  readonly connected: boolean;
  /** Dropped while there is no connection. */
  publish(subject: string, data?: Uint8Array, reply?: string): void;
  /** A message whose handler throws is logged and dropped. Call the result to unsubscribe. */
  subscribe(subject: string, handle: (message: Message) => unknown): () => void;
  /** Reports each loss and each return of the connection. Messages in between are missed. */
  onConnection(listener: (connected: boolean) => void): void;
  /** Resolves once the server has answered, and so has delivered all that came before. */
  roundTrip(): Promise<void>;
  /** Drops a connection that may be dead without having closed, and dials again. */
  reconnect(): void;
  close(): Promise<void>;
}

/** Publishes encodings of one protobuf type in as few messages as fit. Concatenated, they decode to their merger. */
export function publishPacked(bus: Bus, subject: string, parts: readonly Uint8Array[]): void {
  for (const batch of packBySize(parts, ({ length }) => length, limits.maxNatsPayloadBytes)) {
    bus.publish(subject, Buffer.concat(batch));
  }
}
