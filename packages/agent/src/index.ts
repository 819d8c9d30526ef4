export { type CallState, cancel, cancelOpenCalls, resultOf } from "./log/calls.ts";
export { Conversation } from "./log/conversation.ts";
export type { Unit } from "./log/history.ts";
export { renderUnits } from "./log/render.ts";
export type { AgentDriver, Host, Log } from "./turn/host.ts";
export { childIdOf, newCallId } from "./turn/ids.ts";
export { Inbox } from "./turn/inbox.ts";
export { failure, notice, runErrands, runTurn } from "./turn/loop.ts";
export { allSpecs } from "./turn/session-tools.ts";
