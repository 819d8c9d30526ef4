export {
  type Action,
  type Archive,
  type Attachment,
  BatonError,
  type ErrorCode,
  type Event,
  type EventOf,
  type Node,
  type Process,
  type Receipt,
  type RewindPlan,
  type Session,
  type Usage,
} from "@baton/protocol";
export { Transcript, type TranscriptItem } from "@baton/transcript";
export type { CheckpointOutcome, Client, KeyedOptions, RewindOptions, RewindOutcome, WatchOptions } from "./client.ts";
export { type ConnectOptions, connect } from "./connect.ts";
export type { FollowOptions } from "./follow.ts";
export { type Forward, type ForwardOptions, forward } from "./forward.ts";
export { readLogin, saveLogin } from "./login.ts";
export type { Shell, ShellOptions, ShellOutput } from "./shell.ts";
export type { CallOptions } from "./transport.ts";
