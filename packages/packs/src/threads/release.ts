import { MessageChannel, type MessagePort } from "node:worker_threads";

let closedPort: MessagePort | undefined;

/** The memory of `bytes`, if it is large and nothing before them lies in it, so that it can be handed on without a copy. */
export function movable({ bytes }: { bytes?: Uint8Array }): ArrayBuffer[] {
  return bytes && bytes.length > 64 * 1024 && bytes.byteOffset === 0 ? [bytes.buffer as ArrayBuffer] : [];
}

/**
 * Frees a large buffer now, which leaves it and every view of it empty. Left to the garbage collector, dozens of them
 * pile up in each thread. Memory that is sent to a closed port is dropped.
 */
export function release(bytes: Uint8Array | undefined): void {
  const memory = movable({ bytes });
  if (memory.length === 0) return;
  if (!closedPort) {
    closedPort = new MessageChannel().port1;
    closedPort.close();
  }
  closedPort.postMessage(null, memory);
}
