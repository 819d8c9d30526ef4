import type { Client } from "@baton/client";
import type { CreateRequest } from "@baton/protocol";
import type { Lease } from "./lease.ts";
import type { Platform } from "./platform.ts";

/** What the parts of one running channel share. */
export interface ChannelContext {
  lease: Lease;
  platform: Platform;
  nextPosition(): number;
  /** Stores the error as the channel's latest, and returns its message with the token removed. */
  report(error: unknown): string;
  /** Runs a task in the background. If it fails, the channel starts again from its stored state. */
  spawn(task: Promise<unknown>): void;
}

/** The same, for one paired chat. */
export interface Context extends ChannelContext {
  /** Who paired it. */
  user: string;
  /** Acts as that user. */
  client: Client;
  /** What the chat's session is made from. */
  template: CreateRequest;
}
