import { type MessageSocket, watchSilence } from "@baton/link";
import type { Clock } from "@baton/runtime";

/** Passes messages between two sockets until one closes or both fall silent. Call the result to close both. */
export function splice(a: MessageSocket, b: MessageSocket, clock: Clock): () => void {
  const close = (): void => {
    silence.cancel();
    a.close();
    b.close();
  };
  const silence = watchSilence(clock, close);
  const pass = (from: MessageSocket, to: MessageSocket): void => {
    from.onClose = close;
    from.onMessage = (message): void => {
      silence.heard();
      to.send(message);
    };
  };
  pass(a, b);
  pass(b, a);
  return close;
}
