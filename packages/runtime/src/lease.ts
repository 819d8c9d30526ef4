import type { Clock } from "./clock.ts";

/** A moment on both clocks: the monotonic one stands still while a laptop sleeps, and the wall clock can be set back. */
export interface Moment {
  wallMs: number;
  monotonicMs: number;
}

export function momentOn(clock: Clock): Moment {
  return { wallMs: clock.now(), monotonicMs: clock.monotonic() };
}

/** Whether a lease, asked for at `sent`, is still good at `at`. */
export function isWithinLease(sent: Moment | undefined, leaseMs: number, at: Moment): boolean {
  return sent !== undefined && at.wallMs - sent.wallMs < leaseMs && at.monotonicMs - sent.monotonicMs < leaseMs;
}
