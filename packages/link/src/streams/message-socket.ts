import { limits } from "@baton/protocol";

/** Carries whole messages both ways, in order. It closes rather than lose one. */
export interface MessageSocket {
  /** Called for each message. Set it in the turn of the event loop in which the socket was handed over. */
  onMessage(message: Uint8Array): void;
  /** Called once, when the other side has closed or the connection is lost. */
  onClose(): void;
  send(message: Uint8Array): void;
  /** What was sent before is still delivered. */
  close(): void;
}

/** What a browser's WebSocket and that of the `ws` package have in common. */
interface StandardWebSocket {
  readonly bufferedAmount: number;
  send(data: Uint8Array<ArrayBuffer>): void;
  close(): void;
  addEventListener(type: "message", listener: (event: { data: unknown }) => void): void;
  addEventListener(type: "close", listener: () => void): void;
}

/** Wraps an open WebSocket. */
export function overWebSocket(webSocket: StandardWebSocket): MessageSocket {
  const socket: MessageSocket = {
    onMessage(): void {},
    onClose(): void {},
    send(message): void {
      // Credit keeps a stream far below this, so one of its ends is ignoring it.
      if (webSocket.bufferedAmount > limits.streams.maxBufferedBytes) webSocket.close();
      else webSocket.send(message as Uint8Array<ArrayBuffer>);
    },
    close: () => webSocket.close(),
  };
  webSocket.addEventListener("message", ({ data }) => {
    if (data instanceof Uint8Array) socket.onMessage(data);
    else if (data instanceof ArrayBuffer) socket.onMessage(new Uint8Array(data));
    else webSocket.close();
  });
  webSocket.addEventListener("close", () => socket.onClose());
  return socket;
}
