import { limits } from "@baton/protocol";
import type { Clock, Timer } from "@baton/runtime";

export interface SilenceWatch extends Timer {
  /** Call it at each message. */
  heard(): void;
}

/** Calls `onSilence` once nothing has been heard for too long. It counts ticks, so a laptop's sleep is only one. */
export function watchSilence(clock: Clock, onSilence: () => void, onTick?: () => void): SilenceWatch {
  const { pingMs, silenceMs } = limits.streams;
  let silentMs = 0;
  const tick = (): void => {
    silentMs += pingMs;
    if (silentMs > silenceMs) {
      onSilence();
      return;
    }
    timer = clock.after(pingMs, tick);
    onTick?.();
  };
  let timer = clock.after(pingMs, tick);
  return {
    heard(): void {
      silentMs = 0;
    },
    cancel: () => timer.cancel(),
  };
}
