export {
  type Action,
  type Archive,
  type Attachment,
  BatonError,
  type ErrorCode,
  type Event,
  type EventOf,
  type Node,
  type Receipt,
  type Session,
  Transcript,
  type TranscriptItem,
  type Usage,
} from "@baton/protocol";
export type { Client, KeyedOptions, WatchOptions } from "./client.ts";
export { type ConnectOptions, connect } from "./connect.ts";
export type { FollowOptions } from "./follow.ts";
export { readLogin, saveLogin } from "./login.ts";
export type { CallOptions } from "./transport.ts";
