import type { Chat, Incoming, Incoming_File, Outgoing } from "@baton/protocol";
import { backoffMs } from "@baton/runtime";

/** What differs between chat platforms. Each method throws a `PlatformError`. */
export interface Platform {
  /** In UTF-16 code units. */
  readonly maxMessageChars: number;
  readonly hasButtons: boolean;
  /** It takes only a few replies to each message, so a turn's replies are sent together. */
  readonly rationsReplies: boolean;
  /** Waits for messages. The platform may forget those before `cursor`. `atOnce` asks for an answer with no wait. */
  poll(cursor: string, atOnce: boolean, signal: AbortSignal): Promise<{ messages: Incoming[]; cursor: string }>;
  download(file: Incoming_File, signal: AbortSignal): Promise<Uint8Array>;
  send(chat: Chat, message: Outgoing): Promise<void>;
  sendFile?(chat: Chat, name: string, bytes: Uint8Array): Promise<void>;
  /** Tells the platform that the bot has come online, or is going offline. */
  announce?(state: "start" | "stop"): Promise<void>;
  /** Shows that the agent is at work, with its reply so far if the platform can. Nothing of it lasts. */
  preview(chat: Chat, text: string): Promise<void>;
  /** Tells the sender's app that a button press has arrived. */
  acknowledge?(press: Incoming): Promise<void>;
}

export type Outcome =
  /** Nothing happened, and the same request may succeed later. */
  | "retry"
  /** Nothing happened, and nothing will until the person writes again. */
  | "blocked"
  /** The request itself is at fault. */
  | "rejected"
  /** It may have been carried out. */
  | "unknown";

/** Never has a cause, since a library's error may hold the URL, and the URL the token. */
export class PlatformError extends Error {
  override name = "PlatformError";
  readonly outcome: Outcome;
  readonly retryAfterMs: number;

  constructor(outcome: Outcome, message: string, retryAfterMs = 0) {
    super(message);
    this.outcome = outcome;
    this.retryAfterMs = retryAfterMs;
  }
}

/** How long to wait after `failures` earlier ones in a row. */
export function pauseAfter(error: unknown, failures: number): number {
  const askedMs = error instanceof PlatformError ? error.retryAfterMs : 0;
  return askedMs || backoffMs({ firstMs: 500, maxMs: 30_000 }, failures, Math.random());
}

export function hasOutcome(error: unknown, ...outcomes: Outcome[]): error is PlatformError {
  return error instanceof PlatformError && outcomes.includes(error.outcome);
}
